"""Passes the app's response on unchanged, and tells a watcher what goes by."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..engine.watching import ResponseWatcher
from ..request.origin import from_snapshot
from ..request.variables import Headers
from .protocol import Application, Environ, StartResponse, close

if TYPE_CHECKING:
    from ..engine.doubts import OnStatus


def reporting_status(on_status: OnStatus, start_response: StartResponse) -> StartResponse:
    def start(status: str, *rest: Any, **named: Any) -> Any:
        on_status(status)
        return start_response(status, *rest, **named)

    return start


class Capture:
    """The app's own errors reach the client as they are."""

    __slots__ = ("_body", "_chunks", "_environ", "_head", "_start_response", "_watcher", "_write")
    _body: Iterable[bytes]
    _write: Callable[[bytes], object]

    def __init__(
        self, watcher: ResponseWatcher, environ: Environ, start_response: StartResponse
    ) -> None:
        self._watcher, self._environ, self._start_response = watcher, environ, start_response
        self._head: tuple[str, Headers] | None = None
        self._chunks: Iterator[bytes] | None = None

    def run(self, app: Application) -> Iterable[bytes]:
        watcher = self._watcher
        try:
            body = app(self._environ, self._start)
        except BaseException:
            watcher.abandon()
            raise
        whole = type(body) in (list, tuple)
        # A lazy body can still replace its status, and then a HEAD has confirmed nothing.
        if self._head is not None and (whole or not watcher.may_confirm):
            self._settle()
            if not watcher.wants_body:
                return body  # Wrapping it would cost the server its sendfile.
            if whole:
                for chunk in body:
                    watcher.add(chunk)
                watcher.finish()
                return body
        self._body = body
        return self

    def __iter__(self) -> Iterator[bytes]:
        return self

    def __next__(self) -> bytes:
        try:
            if self._chunks is None:
                self._chunks = iter(self._body)
            chunk = next(self._chunks)
        except StopIteration:
            self._settle()
            self._watcher.finish()
            raise
        except BaseException:
            self._watcher.abandon()
            raise
        if chunk:
            self._settle()
            self._watcher.add(chunk)
        return chunk

    def close(self) -> None:
        try:
            close(self._body)
        except BaseException:
            self._watcher.abandon()
            raise
        if from_snapshot(self._environ):
            self._watcher.abandon()
        self._watcher.stop()

    def _start(self, status: str, headers: Headers, *exc_info: Any, **named: Any) -> Any:
        if self._head is not None:
            self._watcher.abandon()
        # Servers add to the list.
        self._head = status, list(headers)
        self._write = self._start_response(status, headers, *exc_info, **named)
        return self._write_and_copy

    def _write_and_copy(self, chunk: bytes) -> None:
        self._settle()
        self._watcher.add(chunk)
        try:
            self._write(chunk)
        except BaseException:
            # The app may swallow this and return as if its body were whole.
            self._watcher.abandon()
            raise

    def _settle(self) -> None:
        snapshot = from_snapshot(self._environ)
        if self._head is not None:
            self._watcher.settle(*self._head, snapshot)
        if snapshot:  # The app may say so at any time.
            self._watcher.abandon()
