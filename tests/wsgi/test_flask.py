import flask
import pytest

from negative_cache_wsgi.flask import init_app
from negative_cache_wsgi.request.crawlers import GOOGLEBOT


def test_init_app_wraps_the_app_and_keeps_its_database_in_the_instance_folder(tmp_path):
    app = flask.Flask("shop", instance_path=str(tmp_path / "instance"))
    app.config["NEGATIVE_CACHE"] = {
        "ENABLED": "true",
        "DRY_RUN": "false",
        "ROUTES": [{"prefix": "/", "negative_cache": True}],
        "SITEMAPS": [],
        "STORE_TIMEOUT_MS": 10_000,
    }
    cache = init_app(app)
    assert not (tmp_path / "instance").exists()

    replies = [app.test_client().get("/x", headers={"User-Agent": GOOGLEBOT}) for _ in "12"]
    cache.close()

    assert ["Cache-Status" in reply.headers for reply in replies] == [False, True]
    assert replies[0].data == replies[1].data
    assert app.extensions["negative_cache"] is cache
    assert (tmp_path / "instance/negative-cache.sqlite3").exists()
    with pytest.raises(RuntimeError, match="already"):
        init_app(app)
