"""nginx and Varnish, set up to cache an origin's 404s."""

import os
import signal
import subprocess
import tempfile
from pathlib import Path

from tests.support.servers import Server, find_program, free_port

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def _folder(world):
    folder = Path(tempfile.mkdtemp(dir=world.folder))
    folder.chmod(0o755)
    return folder


def nginx(world, origin):
    """Returns the server, and the folder of its cache."""
    folder, port = _folder(world), free_port()
    temporary = " ".join(
        f"{kind}_temp_path {folder}/{kind};"
        for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (folder / "nginx.conf").write_text(f"""
        daemon off; worker_processes 1; pid {folder}/pid; error_log stderr;
        events {{}}
        http {{
            access_log off; sendfile on; keepalive_requests 1000000; {temporary}
            proxy_cache_path {folder}/cache levels=1:2 keys_zone=dead:32m inactive=1h;
            server {{
                listen 127.0.0.1:{port};
                location / {{
                    proxy_pass http://{origin.address}; proxy_cache dead; proxy_cache_valid 404 1h;
                    add_header X-Cache $upstream_cache_status always;
                }}
            }}
        }}""")
    command = [find_program("nginx"), "-e", "stderr", "-c", folder / "nginx.conf"]
    return Server(command, port, **QUIET), folder / "cache"


def varnish(world, origin):
    port = free_port()
    command = [find_program("varnishd"), "-F", "-a", f"127.0.0.1:{port}", "-b", origin.address]
    command += ["-n", _folder(world) / "work", "-s", "malloc,1g", "-t", 3600, "-T", "none"]
    server = Server(command, port, **QUIET)
    server.stop_signal = signal.SIGTERM
    return server


def disk_usage(folder):
    return sum(os.stat(file).st_blocks * 512 for file in folder.rglob("*") if file.is_file())
