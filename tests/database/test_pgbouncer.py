"""Behind a pooler, each transaction may run in another session."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import psycopg
import pytest

from negative_cache_wsgi.database.backend import backend_for
from negative_cache_wsgi.settings.loading import load_settings

from ..support.pgbouncer import PgBouncer
from ..support.site import SHOP


@pytest.fixture
def pooled(postgresql, tmp_path):
    with PgBouncer(postgresql, tmp_path) as server:
        yield server.new_database()


def test_every_repeat_is_a_hit(pooled, make_site):
    workers = [make_site(database=pooled) for _ in range(2)]
    workers[0].crawl("/old-hat")

    hits = [site.request("/old-hat").from_storage for _ in range(150) for site in workers]

    assert hits.count(True) == 300


def test_walks_and_verdicts_need_no_session_of_their_own(pooled, make_site):
    site = make_site(database=pooled)
    for number in range(8):
        site.lists(f"/hat-{number}")
        site.targets.record(f"{SHOP}/hat-{number}", "indexable")

    assert [site.crawl("/hat-7").from_storage for _ in "12"] == [False, False]
    assert [site.crawl("/hat-6").from_storage for _ in "12"] == [False, True]


def test_workers_that_start_together_leave_no_lock_or_setting_in_the_pool(pooled, make_site):
    workers = [make_site(database=pooled, sync=False) for _ in range(4)]
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda site: site.targets.record(f"{SHOP}/a", "noindex"), workers))

    left = (
        "SELECT current_setting('idle_in_transaction_session_timeout'), count(*) FROM pg_locks "
        "JOIN pg_database d ON d.oid = database "
        "WHERE locktype = 'advisory' AND datname = current_database()"
    )
    with psycopg.connect(pooled, autocommit=True, prepare_threshold=None) as other_app:
        assert {other_app.execute(left).fetchone() for _ in range(10)} == {("0", 0)}


def test_a_direct_connection_still_prepares_its_statements(postgresql):
    backend = backend_for(load_settings({"database": postgresql.new_database()}))
    with closing(backend.connect(10)) as connection:
        for number in range(10):
            connection.execute("SELECT %s", (number,))

        assert connection.execute("SELECT count(*) FROM pg_prepared_statements").fetchone() == (1,)
