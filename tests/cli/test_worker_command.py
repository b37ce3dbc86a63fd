"""`targets run`, as real processes."""

import json
import os
import pty
import signal
import socket
import subprocess
import sys

import pytest

from ..support.servers import free_port, wait_until
from ..support.site import SHOP

HAT = f"{SHOP}/hat"
APP = """
import os, threading
from negative_cache_wsgi import NegativeCache

def origin(environ, start_response):
    path = environ["PATH_INFO"]
    with open("renders", "a") as renders:
        renders.write(path + "\\n")
    if os.path.exists("hang"):
        threading.Event().wait()
    start_response({{"/gone": "404 Not Found", "/down": "503 Down"}}.get(path, "200 OK"), [])
    return [b"<h1>Hat</h1>"]

cache = NegativeCache(origin, {settings!r})
"""


class Workers:
    def __init__(self, folder):
        self.folder, self.started = folder, []
        (folder / "renders").touch()

    def use(self, **settings):
        (self.folder / "shop.py").write_text(APP.format(settings=settings))

    def start(self, *options, source=("--app", "shop:cache"), stderr=subprocess.PIPE):
        command = [sys.executable, "-m", "negative_cache_wsgi", *source, "targets", "run", *options]
        self.started.append(
            subprocess.Popen(
                command, cwd=self.folder, text=True, stdout=subprocess.PIPE, stderr=stderr
            )
        )
        return self.started[-1]

    def run(self, *options, **how):
        process = self.start("--once", *options, **how)
        printed, logged = process.communicate(timeout=90)
        return process.returncode, printed, logged

    def start_one_that_hangs(self, *options):
        (self.folder / "hang").touch()
        process = self.start(*options)
        wait_until(lambda: self.renders, 90)
        return process

    @property
    def renders(self):
        return (self.folder / "renders").read_text().split()


@pytest.fixture
def workers(tmp_path):
    workers = Workers(tmp_path)
    yield workers
    for process in workers.started:
        process.kill()
        process.communicate()


@pytest.fixture
def site(make_site, database, workers):
    site = make_site(**database)
    # Long ago, so that what it lists is due by the workers' real clock.
    site.clock.seconds = 1_000_000_000.0
    workers.use(database=str(site.settings["database"]), namespace=site.settings["namespace"])
    return site


def test_once_prints_the_count_of_each_verdict_and_logs_errors(site, workers):
    site.lists("/hat", "/gone", "/down")

    status, printed, logged = workers.run()

    assert status == 0
    assert printed == (
        "1 indexable, 1 http-gone, 0 noindex, 0 canonical-mismatch, 0 redirect, 1 error\n"
    )
    assert logged.endswith(f"WARNING No verdict on {SHOP}/down: its status is 503.\n")
    assert site.targets.get(f"{SHOP}/gone").reason == "http-gone"


def test_workers_side_by_side_render_each_target_once(site, workers):
    paths = [f"/{number}" for number in range(60)]
    pair = [workers.start("--rate", "100", "--json") for _ in range(2)]
    for process in pair:
        assert "Rendering due targets" in process.stderr.readline()

    site.lists(*paths)
    wait_until(lambda: all(target.verdict_at for target in site.targets.all()), 90)
    for process in pair:
        process.terminate()

    counts = [json.loads(process.communicate(timeout=60)[0]) for process in pair]
    assert sum(count["indexable"] for count in counts) == 60
    assert sorted(workers.renders) == sorted(paths)


def test_a_killed_worker_loses_nothing(site, workers):
    site.lists("/gone")
    killed = workers.start_one_that_hangs("--lease", "1")
    killed.kill()
    killed.wait()
    (workers.folder / "hang").unlink()

    workers.start()

    wait_until(lambda: site.targets.get(f"{SHOP}/gone").reason == "http-gone", 90)
    assert workers.renders == ["/gone", "/gone"]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
def test_a_signal_ends_the_worker_and_releases_its_target(site, workers, number):
    site.lists("/hat")
    process = workers.start_one_that_hangs("--lease", "600", "--timeout", "600")
    assert site.targets.due() == []

    process.send_signal(number)

    assert process.wait(60) == 0
    assert site.targets.due() == [HAT]


def test_a_sitemap_that_hangs_does_not_hold_up_a_signal(workers, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(90)
        sitemap = f"http://127.0.0.1:{silent.getsockname()[1]}/sitemap.xml"
        workers.use(database=str(tmp_path / "new.sqlite3"), sitemaps=[sitemap])
        process = workers.start("--once")
        with silent.accept()[0]:
            process.terminate()
            logged = process.communicate(timeout=90)[1]

    # A walk that was waited for would have logged its timeout.
    assert (process.returncode, logged) == (0, "")


def test_a_terminal_sees_progress(workers, tmp_path):
    workers.use(database=str(tmp_path / "new.sqlite3"))
    screen, terminal = pty.openpty()
    with open(screen, "rb", buffering=0) as reading, open(terminal, "wb"):
        status, printed, _ = workers.run("--json", stderr=terminal)
        os.write(terminal, b"end")
        assert b"0 indexable, 0 http-gone" in reading.read(4096)
    assert (status, json.loads(printed)["error"]) == (0, 0)


def test_once_fails_in_one_line_without_its_database(workers):
    workers.use(database=f"postgresql://postgres@127.0.0.1:{free_port()}/shop")

    status, printed, logged = workers.run()

    assert (status, printed, len(logged.splitlines())) == (1, "", 1)
    assert logged.startswith("Error: ")
    assert "refused" in logged


def test_a_settings_file_needs_an_origin_or_a_renderer(workers):
    (workers.folder / "cache.toml").write_text("enabled = true")

    assert workers.run(source=("--config", "cache.toml")) == (
        1,
        "",
        "Error: Set 'origin' or 'render' in cache.toml.\n",
    )
