"""Passes the origin's response on unchanged, and watches it go by."""

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ..engine.lookup import Lookup
from ..engine.settling import settle
from ..engine.storing import Copy
from ..request.variables import Environ, Headers, StartResponse, close, from_snapshot

if TYPE_CHECKING:
    from ..runtime import Runtime


class Capture:
    """Nothing that goes wrong in here reaches the client; the app's own errors do."""

    __slots__ = (
        *("_body", "_chunks", "_copy", "_environ", "_head", "_lookup"),
        *("_runtime", "_settled", "_start_response", "_write"),
    )
    _body: Iterable[bytes]
    _write: Callable[[bytes], object]

    def __init__(
        self, runtime: "Runtime", lookup: Lookup, environ: Environ, start_response: StartResponse
    ) -> None:
        self._runtime, self._lookup = runtime, lookup
        self._environ, self._start_response = environ, start_response
        self._head: tuple[str, Headers] | None = None
        self._settled = False
        self._copy: Copy | None = None
        self._chunks: Iterator[bytes] | None = None

    def run(self) -> Iterable[bytes]:
        try:
            body = self._runtime.app(self._environ, self._start)
        except BaseException:
            self._tell(Copy.abandon)
            raise
        whole = type(body) in (list, tuple)
        # A lazy body can still replace its status, and then a HEAD has confirmed nothing.
        may_confirm = self._lookup.entry and self._lookup.environ["REQUEST_METHOD"] == "HEAD"
        if self._head is not None and (whole or not may_confirm):
            self._settle()
            if self._copy is not None and whole:
                for chunk in body:
                    self._tell(Copy.add, chunk)
                self._tell(Copy.finish)
                return body
            if self._copy is None:
                return body  # Wrapping it would cost the server its sendfile.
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
            self._tell(Copy.finish)
            raise
        except BaseException:
            self._tell(Copy.abandon)
            raise
        if chunk:
            self._settle()
            self._tell(Copy.add, chunk)
        return chunk

    def close(self) -> None:
        try:
            close(self._body)
        except BaseException:
            self._tell(Copy.abandon)
            raise
        self._tell(Copy.stop)

    def _start(self, status: str, headers: Headers, *exc_info: Any, **named: Any) -> Any:
        if self._head is not None:
            self._tell(Copy.abandon)
        # Servers add to the list.
        self._head = status, list(headers)
        self._write = self._start_response(status, headers, *exc_info, **named)
        return self._write_and_copy

    def _write_and_copy(self, chunk: bytes) -> None:
        self._settle()
        self._tell(Copy.add, chunk)
        try:
            self._write(chunk)
        except BaseException:
            # The app may swallow this and return as if its body were whole.
            self._tell(Copy.abandon)
            raise

    def _settle(self) -> None:
        if self._settled or self._head is None:
            return
        self._settled = True
        try:
            self._copy = settle(
                self._runtime, self._lookup, *self._head, from_snapshot(self._environ)
            )
        except Exception as error:
            self._runtime.faults.report("act on a response", error)

    def _tell(self, event: Callable[..., None], *chunk: bytes) -> None:
        copy = self._copy
        if copy is None:
            return
        try:
            if from_snapshot(self._environ):
                copy.abandon()
            else:
                event(copy, *chunk)
        except Exception as error:
            self._copy = None
            copy.stop()
            self._runtime.faults.report("store a response", error)
