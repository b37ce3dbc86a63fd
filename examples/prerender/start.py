"""Runs nginx, the shop and the renderer on this machine, until Ctrl-C."""

import argparse
import contextlib
import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
PORTS = [8000, 8001, 8002]  # as in nginx.conf
# What a system's own nginx.conf would give, for any user and in the foreground.
MAIN_CONF = """
daemon off; pid nginx.pid; events {}
http {
    log_format short '$request_method $request_uri $status ($backend) $http_user_agent';
    access_log access.log short;
    client_body_temp_path body; proxy_temp_path proxy;
    fastcgi_temp_path fastcgi; uwsgi_temp_path uwsgi; scgi_temp_path scgi;
    include site.conf;
}
"""


def nginx(folder: Path, ports: list[int]) -> list[str]:
    program = shutil.which("nginx") or shutil.which("/usr/sbin/nginx")
    if program is None:
        sys.exit("nginx was not found. Install it, and run this again.")
    moved = {str(usual): str(port) for usual, port in zip(PORTS, ports, strict=True)}
    site = re.sub("|".join(moved), lambda it: moved[it[0]], (HERE / "nginx.conf").read_text())
    folder.chmod(0o755)  # Started by root, nginx's workers are another user.
    (folder / "site.conf").write_text(site)
    (folder / "main.conf").write_text(MAIN_CONF)
    return [program, "-e", "stderr", "-p", str(folder), "-c", "main.conf"]


def gunicorn(module: str, port: int, workers: int) -> list[str]:
    options = f"--bind 127.0.0.1:{port} --workers {workers} --threads 8 --preload"
    options += " --log-level warning --no-control-socket"
    return [sys.executable, "-m", "gunicorn", *options.split(), f"{module}:create_app()"]


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def pause(servers: list[subprocess.Popen]) -> None:
    time.sleep(0.05)
    for server in servers:
        if server.poll() is not None:
            sys.exit(f"This has stopped: {' '.join(server.args)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--ports", nargs=3, type=int, default=PORTS, metavar=("NGINX", "SHOP", "RENDERER")
    )
    ports = parser.parse_args().ports
    if taken := [port for port in ports if is_listening(port)]:
        sys.exit(f"Port {taken[0]} is in use. Choose three others with --ports.")
    site = os.environ["SITE"] = f"http://127.0.0.1:{ports[0]}"
    os.environ.setdefault("PURGE_TOKEN", secrets.token_hex(32))
    for stop in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(stop, signal.default_int_handler)

    with contextlib.suppress(KeyboardInterrupt), contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        commands = [
            gunicorn("shop", ports[1], workers=1),
            gunicorn("service", ports[2], workers=2),
            nginx(folder, ports),
        ]
        servers = []
        for command in commands:
            # In a session of its own, so that Ctrl-C does not end Chromium under a render.
            servers.append(server := subprocess.Popen(command, cwd=HERE, start_new_session=True))
            stack.callback(server.wait)
            stack.callback(server.terminate)
        while not all(map(is_listening, ports)):
            pause(servers)
        # Nothing is stored until the sitemap has been read. This reads it now.
        check = [sys.executable, "-m", "negative_cache_wsgi", "--app", "service:create_app()"]
        if subprocess.run([*check, "check"], cwd=HERE).returncode:
            sys.exit(1)
        print(f"Ready at {site}. Ctrl-C stops it.", flush=True)
        with (folder / "access.log").open() as log:
            while True:
                print(log.read(), end="", flush=True)
                pause(servers)


if __name__ == "__main__":
    main()
