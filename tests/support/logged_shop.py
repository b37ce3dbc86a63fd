"""The example shops, with more settings, answering each request with its X-Logged-Status."""

import json
import os


def _saw_request():
    with open(os.environ["ORIGIN_LOG"], "ab", buffering=0) as log:
        log.write(b".")


def flask_shop():
    from flask import request
    from shop import app

    @app.before_request
    def answer_as_logged():
        _saw_request()
        return "logged", int(request.headers["X-Logged-Status"])

    return app


def answer_as_logged(_):
    from django.http import HttpResponse

    def middleware(request):
        _saw_request()
        status = int(request.headers["X-Logged-Status"])
        return HttpResponse("" if status == 304 else "logged", status=status)

    return middleware


def django_shop():
    import settings

    settings.NEGATIVE_CACHE.update(json.loads(os.environ["MORE_SETTINGS"]))
    settings.MIDDLEWARE = [f"{__name__}.answer_as_logged"]
    settings.LOGGING = {"version": 1, "loggers": {"django.request": {"level": "CRITICAL"}}}
    from wsgi import application

    return application
