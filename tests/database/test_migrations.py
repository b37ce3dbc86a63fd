"""A database of an earlier release is upgraded once, whole or not at all."""

import contextlib
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import inspect, text

from negative_cache_wsgi import StoreError
from negative_cache_wsgi.database import access, migrations, schema

from ..support.child import Child
from ..support.servers import wait_until
from ..support.site import SHOP, Site
from .tables import contents, engine_for, restore_schema_1, version


@pytest.fixture
def old(database, tmp_path):
    restore_schema_1(database, tmp_path)
    return engine_for(database, tmp_path)


@pytest.fixture
def start(make_site, database, old, tmp_path, monkeypatch):
    """Starts a worker with the settings that wrote the old database."""
    monkeypatch.chdir(tmp_path)
    as_before = {"namespace": "negative-cache", "sitemaps": ["sitemap.xml"], **database}
    return lambda **settings: make_site(sync=False, **as_before, **settings)


@pytest.fixture
def add_steps(monkeypatch):
    def add(*steps):
        later = dict(enumerate(steps, migrations.latest_version() + 1))
        monkeypatch.setattr(migrations, "STEPS", migrations.STEPS | later)

    return add


def running(sql):
    return lambda connection: connection.exec_driver_sql(sql)


def layout(engine):
    found = inspect(engine)
    return {
        table: (
            {(c["name"], str(c["type"]), c["nullable"], c["default"]) for c in columns},
            found.get_pk_constraint(table)["constrained_columns"],
            [
                (
                    i["name"],
                    i["column_names"],
                    i["unique"],
                    *map(str, i["dialect_options"].values()),
                )
                for i in ({"dialect_options": {}, **index} for index in found.get_indexes(table))
            ],
        )
        for (_, table), columns in found.get_multi_columns().items()
    }


def test_targets_verdicts_and_counters_of_schema_1_open_whole(start, old):
    before = contents(old)

    site = start()

    assert {t.url.removeprefix(SHOP): (t.reason, t.listed) for t in site.targets.all()} == {
        "/": (None, True),
        "/hat": (None, True),
        "/caf%C3%A9?size=2": (None, True),
        "/left": (None, False),
        "/gone": ("http-gone", False),
        "/hidden": ("noindex", False),
    }
    assert site.targets.get(SHOP + "/gone").due_at == site.clock() + 14 * 86_400
    after = contents(old)
    for kept in ("targets", "listings", "hosts", "counters"):
        rows = before[f"negative_cache_{kept}"]
        assert rows
        assert {row[: len(rows[0])] for row in after[f"negative_cache_{kept}"]} == set(rows)


def test_an_upgraded_database_goes_on_guarding_and_answering(start):
    site = start()
    guarded = ["/hat", "/?_escaped_fragment_=/scarf"] * 2
    assert not any(site.crawl(path).from_storage for path in guarded)
    # The very file that the old release read.
    site.lists("/hat", "/caf%C3%A9?size=2", "/#!/scarf")

    assert not any(site.crawl(path).from_storage for path in guarded)
    assert [site.crawl("/dead").from_storage for _ in range(2)] == [False, True]


def test_an_upgraded_database_takes_dead_pages_and_a_sample(start):
    site = start(dry_run=True)
    site.lists("/hat")
    for _ in range(2):
        site.crawl("/dead")
    site.cache.close()

    runtime = site.cache.runtime
    assert [page.url for page in runtime.dead_pages.read().pages] == [f"{SHOP}/dead"]
    assert list(map(len, runtime.sample.draw().pages)) == [2]


def test_an_upgraded_schema_equals_a_new_one(start, old, database, request, tmp_path):
    folder = tmp_path / "new"
    folder.mkdir()
    new = database and {"database": request.getfixturevalue("postgresql").new_database()}
    Site(folder, **new).cache.close()

    start().targets.due()

    assert layout(old) == layout(engine_for(new, folder))


def test_a_change_to_the_tables_comes_with_a_higher_version():
    """Or the databases that are at this version would never get it."""
    columns = [str(column) for table in schema.metadata.tables.values() for column in table.c]

    assert (migrations.VERSION, zlib.crc32(" ".join(columns).encode())) == (5, 623876470)


def test_only_the_missing_steps_run_and_in_order(start, old, add_steps):
    add_steps(running("CREATE TABLE trail (step TEXT)"))
    start().targets.due()
    add_steps(
        running("INSERT INTO trail VALUES ('a')"), running("UPDATE trail SET step = step || 'b'")
    )

    start().targets.due()
    start().targets.due()

    assert contents(old)["trail"] == [("ab",)]
    assert version(old) == migrations.latest_version()


def test_a_step_that_fails_leaves_the_database_as_it_was(start, old, add_steps):
    before = contents(old), layout(old)
    add_steps(
        running("ALTER TABLE negative_cache_targets ADD COLUMN colour TEXT"),
        running("DELETE FROM negative_cache_counters"),
        running("SELECT * FROM no_such_table"),
    )
    site = start()

    with pytest.raises(StoreError, match="no_such_table"):
        site.targets.due()

    assert site.crawl("/old-hat").status == 404
    assert site.origin.requests == ["GET /old-hat"]
    assert (contents(old), layout(old)) == before


def upgrade_on_cue(pipe, folder, database):
    ran = []
    migrations.STEPS[migrations.latest_version() + 1] = ran.append
    site = Site(folder, sync=False, **database)
    pipe.send("ready")
    pipe.recv()
    with ThreadPoolExecutor(3) as threads:
        found = [threads.submit(lambda: len(list(site.targets.all()))) for _ in range(2)]
        site.request("/old-hat")
        assert site.cache.runtime.database.query("SELECT 1")
        return min(each.result() for each in found), len(ran)


def test_of_workers_that_start_together_one_upgrades_and_all_go_on(old, database, tmp_path):
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(Child(upgrade_on_cue, tmp_path, database)) for _ in range(12)
        ]
        assert {worker.receive() for worker in workers} == {"ready"}
        for worker in workers:
            worker.send()

        assert sorted(worker.receive() for worker in workers) == [(6, 0)] * 11 + [(6, 1)]


def test_a_long_upgrade_outlasts_the_requests_that_start_it(start, old, add_steps):
    started, may_finish = [], threading.Event()
    add_steps(lambda _: (started.append(True), may_finish.wait(30)))
    database = start(store_timeout_ms=10).cache.runtime.database

    for _ in range(12):
        with pytest.raises((TimeoutError, StoreError)):
            database.pool.attempt(database.ping, None)
    may_finish.set()

    wait_until(lambda: version(old) == migrations.latest_version())
    assert started == [True]


def test_no_timeout_cuts_a_slow_step_short(make_site, postgresql, add_steps, monkeypatch, tmp_path):
    database = {"database": postgresql.new_database()}
    restore_schema_1(database, tmp_path)
    with engine_for(database, tmp_path).begin() as connection:
        name = connection.engine.url.database
        connection.execute(text(f"ALTER DATABASE {name} SET statement_timeout = '500ms'"))
    monkeypatch.setattr(access, "PATIENCE_S", 0.5)
    add_steps(running("SELECT pg_sleep(0.7)"))

    assert make_site(sync=False, **database).targets.due() == []


def test_a_database_that_lost_its_version_is_not_called_newer(start, old):
    with old.begin() as connection:
        connection.execute(text("DELETE FROM negative_cache_schema"))

    with pytest.raises(StoreError, match="has lost its version"):
        start().targets.due()
