"""Asks the wrapped app for a page when no client is waiting for it."""

import io
import sys
from collections.abc import Callable
from typing import Any

from ..request.origin import OriginResponse, from_snapshot
from ..request.variables import Headers, Variables
from .protocol import Application, close


def ask(app: Application, request: Variables, body_limit: Callable[[int], int]) -> OriginResponse:
    """With its app, this is an `AskOrigin`."""
    environ = {
        "wsgi.version": (1, 0),
        "wsgi.input": io.BytesIO(),
        "wsgi.errors": sys.stderr,
        "wsgi.multithread": True,
        "wsgi.multiprocess": True,
        "wsgi.run_once": False,
        "SCRIPT_NAME": "",
        "QUERY_STRING": "",
        "SERVER_PROTOCOL": "HTTP/1.1",
        **request,
    }
    head: list[tuple[str, Headers]] = []
    body = bytearray()

    def start_response(
        status: str, headers: Headers, exc_info: Any = None
    ) -> Callable[[bytes], None]:
        if exc_info and body:
            raise exc_info[1].with_traceback(exc_info[2])
        head[:] = [(status, list(headers))]
        return write

    def has_enough() -> bool:
        return bool(head) and len(body) > body_limit(int(head[0][0][:3]))

    def write(chunk: bytes) -> None:
        if not has_enough():
            body.extend(chunk)

    chunks = app(environ, start_response)
    try:
        for chunk in chunks:
            write(chunk)
            if has_enough():
                break
    finally:
        close(chunks)
    if not head:
        raise RuntimeError("The app never called start_response.")
    return OriginResponse(*head[0], bytes(body), from_snapshot(environ))
