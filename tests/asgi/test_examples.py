"""The ASGI examples under real servers, with the command beside them."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from ..support.servers import ROOT, Server, free_port, wait_until
from ..support.site import SHOP
from ..support.wsgi_servers import WsgiServer

DEAD = "/products/old-hat"


@pytest.mark.parametrize(
    ("example", "app", "server"),
    [
        ("fastapi_shop", "shop:app", ["uvicorn"]),
        ("fastapi_shop", "shop:app", ["granian", "--interface", "asgi"]),
        ("django_shop", "asgi:application", ["uvicorn"]),
    ],
    ids=["fastapi-uvicorn", "fastapi-granian", "django-uvicorn"],
)
def test_an_example_answers_and_takes_commands(example, app, server, redis, tmp_path):
    folder = shutil.copytree(ROOT / "examples", tmp_path / "examples") / example
    place = {"cwd": folder, "env": {**os.environ, "REDIS_URL": redis.url}}
    port = free_port()

    def command(*arguments):
        program = [sys.executable, "-m", "negative_cache_wsgi", "--app", app, *arguments, "--json"]
        return json.loads(subprocess.check_output(program, **place))

    with Server([sys.executable, "-m", *server, "--port", port, app], port, **place) as running:

        def crawl(path):
            return WsgiServer.request(running, path)

        wait_until(lambda: crawl(DEAD).from_storage, what="a hit")
        assert not any(crawl("/products/coming-soon").from_storage for _ in "12")
        assert crawl("/products/hat").status == 200

        assert command("purge", SHOP + DEAD)["purged"] == [SHOP + DEAD]
        assert not crawl(DEAD).from_storage
        rendered = command("targets", "run", "--once")

    assert rendered["indexable"] and rendered["http-gone"] and not rendered["error"]
