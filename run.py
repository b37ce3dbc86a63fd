#!/usr/bin/env python3
"""Runs the demo, the tests or the benchmarks from a clone, after setting up what they need.

python run.py demo
python run.py test [tox arguments]
python run.py bench [benchmark arguments]
"""

import glob
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent

# Each program, with its Debian and Homebrew packages.
PROGRAMS = {
    "memcached": ("memcached", "memcached"),
    "initdb": ("postgresql", "postgresql@16"),
    "pgbouncer": ("pgbouncer", "pgbouncer"),
    "redis-server": ("redis-server", "redis"),
    "chromium": ("chromium", "chromium"),
    "cc": ("build-essential", "gcc"),
    "pgrep": ("procps", "proctools"),
    "nginx": ("nginx-light", "nginx"),
    "varnishd": ("varnish", "varnish"),
    "wrk": ("wrk", "wrk"),
    "openssl": ("openssl", "openssl"),
    "promtool": (None, "prometheus"),
}
SERVER_FOLDERS = ("/usr/lib/postgresql/*/bin", "/usr/sbin", "/opt/homebrew/opt/postgresql*/bin")
UNPACKED = ROOT / ".venv" / "programs"


def environment(name: str, *requirements: str) -> str:
    """The Python of a virtual environment that has the requirements."""
    folder = ROOT / ".venv" / name
    python = folder / ("Scripts" if os.name == "nt" else "bin") / "python"
    ready, wanted = folder / "ready", f"{ROOT} {requirements} {(ROOT / 'setup.cfg').read_text()}"
    if not ready.exists() or ready.read_text() != wanted:
        print(f"Installing into {folder} ...", flush=True)
        venv.create(folder, with_pip=True, clear=True)
        subprocess.run([python, "-m", "pip", "install", "-q", *requirements], cwd=ROOT, check=True)
        ready.write_text(wanted)
    return str(python)


def install_programs(*names: str) -> None:
    folders = [os.environ["PATH"], *(f for pattern in SERVER_FOLDERS for f in glob.glob(pattern))]
    missing = [name for name in names if not shutil.which(name, path=os.pathsep.join(folders))]
    if not missing:
        return
    print(f"Installing {', '.join(missing)} ...", flush=True)
    if shutil.which("apt-get"):
        sudo = [] if os.geteuid() == 0 else ["sudo"]
        apt = [*sudo, "env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-qq"]
        packages = [PROGRAMS[name][0] for name in missing if PROGRAMS[name][0]]
        subprocess.run([*apt, "update"], check=True)
        subprocess.run([*apt, "install", "-y", "--no-install-recommends", *packages], check=True)
        if "promtool" in missing:
            unpack_promtool()
    elif shutil.which("brew"):
        subprocess.run(["brew", "install", *(PROGRAMS[name][1] for name in missing)], check=True)
    else:
        sys.exit(f"Install {', '.join(missing)} with your package manager, then run this again.")


def unpack_promtool() -> None:
    """Before Debian 13 it comes only with the server, which installing would start."""
    search = ["apt-cache", "search", "--names-only", "^promtool$"]
    package = "promtool" if subprocess.check_output(search) else "prometheus"
    UNPACKED.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["apt-get", "-qq", "download", package], cwd=folder, check=True)
        subprocess.run(["dpkg", "-x", *Path(folder).glob("*.deb"), folder], check=True)
        shutil.copy(Path(folder, "usr/bin/promtool"), UNPACKED)


def command_for(task: str) -> list[str]:
    if task == "demo":
        return [environment("demo", "-e", "."), "-m", "negative_cache_wsgi", "demo"]
    if task == "test":
        servers = ("memcached", "initdb", "pgbouncer", "redis-server", "nginx")
        install_programs(*servers, "chromium", "cc", "pgrep", "openssl", "promtool")
        return [environment("tox", "tox>=4"), "-m", "tox"]
    if task == "bench":
        servers = ("memcached", "redis-server", "initdb", "nginx", "varnishd")
        install_programs(*servers, "cc", "pgrep", "wrk")
        peers = (
            "Flask-Caching",
            "ultimate-sitemap-parser",
            "cashews",
            "fastapi-cache2",
            "uvloop",
            "httptools",
        )
        return [environment("bench", "-e", ".[test]", *peers), "-m", "benchmarks"]
    sys.exit(__doc__)


if __name__ == "__main__":
    if sys.version_info[:2] < (3, 10):  # noqa: UP036
        sys.exit("This needs Python 3.10 or later.")
    os.environ["PATH"] += f"{os.pathsep}{UNPACKED}"
    try:
        command = command_for(sys.argv[1] if len(sys.argv) > 1 else "")
    except (subprocess.CalledProcessError, OSError) as error:
        sys.exit(f"The set-up failed: {error}")
    sys.exit(subprocess.run([*command, *sys.argv[2:]], cwd=ROOT).returncode)
