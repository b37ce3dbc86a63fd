import gc
import secrets
import shutil
import signal
import zlib
from collections import defaultdict

import pytest
from hypothesis import HealthCheck, settings

from .support.head_start import create_tables, discard, share_compiled_statements
from .support.servers import SHARED_DATA, Memcached, PostgreSQL, Redis
from .support.site import Clock, Origin, Site

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

_SET_UPS = ("store", "database", "protocol")
_STATE_MACHINE = "tests/system/test_state_machine.py"
_ALWAYS_EVERYWHERE = ("tests/database/", "tests/stores/test_contract.py", _STATE_MACHINE)
# Elsewhere a database begins as a copy of one that has the tables.
_CREATE_THEIR_TABLES = ("tests/database/", "tests/cli/")


def pytest_addoption(parser):
    parser.addoption(
        "--everywhere", action="store_true", help="play each story on every store and protocol"
    )


def pytest_configure():
    gc.set_threshold(20_000)
    # A shell's background job ignores SIGINT, and so would the servers that it is meant to stop.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(config, items):
    """Each story is played on one store and database, through one protocol. Its name picks them."""
    # The longest go first, or one worker would be left to finish them alone.
    items.sort(key=lambda item: not item.nodeid.startswith(_STATE_MACHINE))
    if config.getoption("everywhere"):
        return
    stories = defaultdict(list)
    for item in items:
        params = item.callspec.params if hasattr(item, "callspec") else {}
        if params.keys() & _SET_UPS and not item.nodeid.startswith(_ALWAYS_EVERYWHERE):
            own = [repr(params[key]) for key in params if key not in _SET_UPS]
            stories[(item.function, *own)].append(item)
    spare = set()
    for played in stories.values():
        kept = played[zlib.crc32(played[0].name.encode()) % len(played)]
        spare.update(item for item in played if item is not kept)
    items[:] = [item for item in items if item not in spare]


@pytest.fixture(scope="session", autouse=True)
def _head_start():
    # Or each full collection would look through pytest's objects, and every imported framework's.
    gc.collect()
    gc.freeze()
    with pytest.MonkeyPatch.context() as patch:
        share_compiled_statements(patch)
        yield


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    return create_tables(tmp_path_factory.mktemp("template"))


@pytest.fixture(scope="session")
def postgresql_template(postgresql, tmp_path_factory):
    url = create_tables(tmp_path_factory.mktemp("template"), database=postgresql.new_database())
    return url.rpartition("/")[2]


@pytest.fixture(scope="session")
def memcached():
    with Memcached() as server:
        yield server


@pytest.fixture(scope="session")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("the real inputs are not beside this checkout")
    return SHARED_DATA


@pytest.fixture
def site_class():
    return Site


@pytest.fixture
def make_site(site_class, tmp_path, caplog, sqlite_template, request):
    """Each call is another worker of one site: the same origin, clock, database and namespace."""
    origin, clock, namespace, sites = Origin(), Clock(), secrets.token_hex(8), []

    def make(**settings):
        file = tmp_path / "cache.sqlite3"
        opens_the_file = settings.get("sync", True) and "database" not in settings
        if opens_the_file and not file.exists() and not _creates_its_tables(request):
            shutil.copy(sqlite_template, file)
        sites.append(site_class(tmp_path, origin, clock, **{"namespace": namespace, **settings}))
        return sites[-1]

    yield make
    for site in sites:
        discard(site)
    # The middleware survives its own bugs, so a test has to look for them in the log.
    for record in caplog.get_records("call"):
        assert not record.getMessage().startswith(
            ("Could not look a", "Could not act", "Could not store")
        )


@pytest.fixture(params=["sqlite", "memcached", "redis", "postgresql"])
def store(request):
    """The settings that put entries in each kind of store."""
    if request.param == "memcached":
        return {"memcached": [request.getfixturevalue("memcached").address]}
    if request.param == "redis":
        return {"redis": request.getfixturevalue("redis").url}
    return _database(request)


@pytest.fixture(params=["sqlite", "postgresql"])
def database(request):
    """The settings for each kind of database."""
    return _database(request)


def _database(request):
    if request.param != "postgresql":
        return {}
    server = request.getfixturevalue("postgresql")
    if _creates_its_tables(request):
        return {"database": server.new_database()}
    return {"database": server.new_database(request.getfixturevalue("postgresql_template"))}


def _creates_its_tables(request):
    return request.node.nodeid.startswith(_CREATE_THEIR_TABLES)


@pytest.fixture
def site(make_site, store):
    return make_site(**store)


def pytest_make_parametrize_id(val):
    # gzip holds the time, and parallel workers must agree on the tests' names.
    return f"{len(val)} bytes" if isinstance(val, bytes) else None
