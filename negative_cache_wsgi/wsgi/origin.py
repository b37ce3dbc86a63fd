"""Asks the wrapped app for a page when no client is waiting for it."""

import io
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from ..request.variables import Application, Environ, Headers, close, from_snapshot


class OriginResponse(NamedTuple):
    status_line: str
    headers: Headers
    body: bytes
    snapshot: bool

    @property
    def status(self) -> int:
        return int(self.status_line[:3])


def detached_environ(method: str, request: Environ) -> Environ:
    """A whole environ around the strings in `request`, which shares no object with a server."""
    return {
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
        "REQUEST_METHOD": method,
    }


def ask(app: Application, environ: Environ, body_limit: Callable[[int], int]) -> OriginResponse:
    """Reads the body until it ends or is longer than the limit for its status."""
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
