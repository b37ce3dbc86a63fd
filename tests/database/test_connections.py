"""The cache leaves PostgreSQL's connections and its time to the site."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from negative_cache_wsgi import StoreError, runtime
from negative_cache_wsgi.database import access
from negative_cache_wsgi.database import postgresql as backend

from ..support.faults import hits, wait_for_hits, warnings_about
from ..support.servers import wait_until
from ..support.site import BROWSER, SHOP

PATHS = [f"/hat-{number}" for number in range(16)]
_OTHERS = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() "
    "AND backend_type = 'client backend' AND pid != pg_backend_pid() AND state LIKE %s"
)


@pytest.fixture
def url(postgresql):
    return postgresql.new_database()


@pytest.fixture
def app(url):
    with psycopg.connect(url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def limited(postgresql, url, app):
    """The URL for a role that the server allows only so many connections."""

    def limited(connections):
        role = app.info.dbname
        app.execute(f"CREATE ROLE {role} LOGIN CONNECTION LIMIT {connections}")
        app.execute(f"GRANT ALL ON SCHEMA public TO {role}")
        return url.replace("postgres@", f"{role}@")

    return limited


def held(app, state="%"):
    return app.execute(_OTHERS, [state]).fetchone()[0]


def crawl_together(site, rounds):
    def crawl(path):
        return sum(site.request(path).from_storage for _ in range(rounds))

    with ThreadPoolExecutor(len(PATHS)) as threads:
        return sum(threads.map(crawl, PATHS))


@pytest.mark.parametrize("setting, most", [({}, 2), ({"max_database_connections": 1}, 1)])
def test_16_threads_get_hits_during_other_work_within_the_limit(
    make_site, limited, setting, most, caplog
):
    site = make_site(database=limited(most), **setting)
    wait_for_hits(site, PATHS)

    with ThreadPoolExecutor(4) as threads:
        work = [
            threads.submit(site.lists, *(f"/cap-{number}" for number in range(2000))),
            threads.submit(site.targets.record, SHOP + "/scarf", "indexable"),
            threads.submit(site.cache.runtime.journal.flush),
            threads.submit(site.request, "/hat", agent=BROWSER, method="POST"),
        ]
        assert crawl_together(site, rounds=10) == 160
        for each in work:
            each.result()

    assert warnings_about("", caplog) == []


def test_transactions_leave_one_connection_to_requests(make_site, url, app):
    site = make_site(database=url)
    wait_for_hits(site, PATHS)

    with ThreadPoolExecutor(3) as threads, site.cache.runtime.database.write():
        waiting = [threads.submit(site.targets.due) for _ in range(3)]
        assert crawl_together(site, rounds=2) == 32
        assert held(app) == 2
        assert not any(each.done() for each in waiting)


def test_busy_connections_are_no_outage(make_site, url, caplog):
    wait_for_hits(make_site(database=url), PATHS)
    site = make_site(database=url, max_database_connections=1, store_timeout_ms=200)
    wait_for_hits(site, PATHS)
    caplog.clear()

    with site.cache.runtime.database.write():
        assert not site.request(PATHS[0]).from_storage
        with pytest.raises(StoreError, match="raise 'max_database_connections'"):
            site.cache.runtime.database.query("SELECT 1")

    assert site.request(PATHS[0]).from_storage
    assert warnings_about("failed", caplog) == []


def test_a_purge_that_found_them_busy_is_sent_later(make_site, url):
    other = make_site(database=url)
    wait_for_hits(other, PATHS[:2])
    site = make_site(database=url, max_database_connections=1, store_timeout_ms=200)

    with site.cache.runtime.database.write(), pytest.raises(StoreError, match="busy"):
        site.cache.runtime.purge(SHOP + PATHS[0], insist=True, twins=False)
    site.tend()

    assert hits(other, PATHS[:2]) == {PATHS[1]}


def test_a_process_that_serves_no_request_closes_its_spare_too(make_site, url, app, monkeypatch):
    monkeypatch.setattr(access, "_SPARE_FOR_S", 0.05)
    database = make_site(database=url).cache.runtime.database

    with database.write():
        database.query("SELECT 1")
        assert held(app) == 2

    wait_until(lambda: held(app) == 1, what="the spare to be closed")


def test_work_that_takes_turns_needs_one_connection(make_site, limited, caplog):
    site = make_site(database=limited(1))
    site.origin.answers(200)

    for path in PATHS:
        site.crawl(path, agent=BROWSER)
    site.cache.runtime.journal.flush()

    assert warnings_about("", caplog) == []


def test_a_read_leaves_no_lock_for_an_upgrade_to_wait_for(make_site, url, app):
    with make_site(database=url).cache.runtime.database.read() as connection:
        connection.exec_driver_sql("SELECT version FROM negative_cache_schema")

        assert held(app, "idle in transaction") == 0


def test_a_statement_that_is_given_up_leaves_no_backend_behind(make_site, url, app):
    database = make_site(database=url, store_timeout_ms=100).cache.runtime.database

    with app.transaction():
        app.execute("LOCK negative_cache_items")
        with pytest.raises(StoreError, match="no answer"):
            database.query("SELECT 1 FROM negative_cache_items")

        waiting = "SELECT 1 FROM pg_locks WHERE NOT granted"
        wait_until(lambda: not app.execute(waiting).fetchall(), what="the backend to end")


def test_a_connection_that_the_server_closed_costs_nothing(make_site, url, app, caplog):
    site = make_site(database=url)
    wait_for_hits(site, PATHS)

    for use in (lambda: site.targets.due() == [], lambda: hits(site, PATHS) == set(PATHS)):
        app.execute(_OTHERS.replace("count(*)", "pg_terminate_backend(pid, 5000)"), ["%"])
        assert use()
    assert warnings_about("", caplog) == []


def test_an_idle_minute_costs_few_queries_besides_the_poll(make_site, url, monkeypatch):
    site = make_site(database=url, sitemap_refresh_ms=3_600_000)
    parts, round_trips, wait = site.cache.runtime, [], backend._Session.wait

    parts.nodes.epochs()

    def counted(session, steps, *arguments, **options):
        if steps.__name__ != "_commit_gen" or session.info.transaction_status:
            round_trips.append(steps.__name__)
        return wait(session, steps, *arguments, **options)

    monkeypatch.setattr(backend._Session, "wait", counted)
    monkeypatch.setattr(runtime, "_RECONNECT_EVERY_S", 0)
    parts.tend()
    parts.nodes.epochs()
    for _ in range(60 // runtime._WALK_POLL_S):
        parts.walker.walk_if_due()
    parts.counters.save()
    parts.journal.flush()

    assert 0 < len(round_trips) <= 10, round_trips
