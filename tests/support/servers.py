"""Real servers on loopback, each started and ended by whoever needs it."""

import contextlib
import glob
import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SHARED_DATA = ROOT.parent / "shared" / "data"
IS_ROOT = os.geteuid() == 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=30, what="the condition"):
    """For other processes and threads, which no injected clock reaches."""
    give_up_at = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up_at, f"waited {seconds} s for {what}"
        time.sleep(0.01)
    return result


def find_program(name):
    folders = [
        *sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True),
        os.environ["PATH"],
        "/usr/sbin",
        *glob.glob("/opt/homebrew/opt/postgresql*/bin"),
    ]
    found = shutil.which(name, path=os.pathsep.join(folders))
    assert found, f"{name} is not installed. `python run.py test` installs it."
    return found


class Server:
    """A program that listens on a port, in a process group of its own."""

    stop_signal = signal.SIGKILL

    def __init__(self, command, port, **popen):
        self.command, self.port, self.popen = [str(part) for part in command], port, popen
        self.address = f"127.0.0.1:{port}"
        self.process = None

    def start(self):
        self.process = subprocess.Popen(self.command, start_new_session=True, **self.popen)
        try:
            wait_until(self._is_up, what=f"{self.command[0]} to listen")
        except BaseException:
            self.stop()
            raise
        return self

    def _is_up(self):
        assert self.process.poll() is None, f"{self.command} exited with {self.process.returncode}"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)

    def pause(self):
        self.signal(signal.SIGSTOP)
        os.waitpid(self.process.pid, os.WUNTRACED)

    def resume(self):
        self.signal(signal.SIGCONT)

    def stop(self):
        if self.process is not None:
            self.resume()
            self.signal(self.stop_signal)
            self.process.wait(30)
            self.process = None

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()


class Memcached(Server):
    def __init__(self, megabytes=64):
        port = free_port()
        command = [find_program("memcached"), "-l", "127.0.0.1", "-p", port, "-m", megabytes]
        super().__init__(command + (["-u", "nobody"] if IS_ROOT else []), port)


class Redis(Server):
    def __init__(self, *options):
        port = free_port()
        command = [
            find_program("redis-server"),
            "--bind",
            "127.0.0.1",
            "--port",
            port,
            "--save",
            "",
        ]
        super().__init__([*command, *options], port, stdout=subprocess.DEVNULL)
        self.url = f"redis://{self.address}/0"


class PostgreSQL(Server):
    stop_signal = signal.SIGQUIT

    def __init__(self):
        port = free_port()
        self.folder = tempfile.mkdtemp(prefix="negative-cache-pg-")
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "cwd": self.folder}
        if IS_ROOT:
            shutil.chown(self.folder, "nobody")
            quiet["user"] = "nobody"
        initdb = [find_program("initdb"), "-D", self.folder, "-U", "postgres", "-A", "trust"]
        subprocess.run([*initdb, "--no-sync", "-E", "UTF8", "--locale=C"], check=True, **quiet)
        options = ["-h", "127.0.0.1", "-p", port, "-k", "", "-c", "fsync=off"]
        super().__init__([find_program("postgres"), "-D", self.folder, *options], port, **quiet)

    def _is_up(self):
        import psycopg

        try:
            psycopg.connect(self.url("postgres")).close()
        except psycopg.OperationalError:
            assert self.process.poll() is None, "postgres exited"
            return False
        return True

    def signal(self, number):
        # Each backend leads a session of its own, out of reach of the process group.
        super().signal(number)
        if number in (signal.SIGSTOP, signal.SIGCONT, signal.SIGKILL):
            children = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True)
            for pid in children.stdout.split():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), number)

    def url(self, database):
        return f"postgresql://postgres@{self.address}/{database}"

    def new_database(self, template="template1"):
        import psycopg

        name = f"test_{secrets.token_hex(6)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template}")
        return self.url(name)

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder)
