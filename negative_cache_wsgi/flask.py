"""The cache in front of a Flask app."""

from pathlib import Path

from flask import Flask

from .middleware import NegativeCache
from .settings import Home


def init_app(app: Flask) -> NegativeCache:
    """Wraps `app.wsgi_app`, with the settings in `app.config["NEGATIVE_CACHE"]`."""
    if "negative_cache" in app.extensions:
        raise RuntimeError("init_app() was already called on this app.")
    home = Home(Path(app.root_path), Path(app.instance_path), is_working_directory=False)
    cache = NegativeCache(app.wsgi_app, app.config.get("NEGATIVE_CACHE"), home=home)
    app.wsgi_app = cache  # type: ignore[method-assign]
    app.extensions["negative_cache"] = cache
    return cache
