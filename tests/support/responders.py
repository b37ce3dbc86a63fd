"""Every way in which a WSGI app can respond, and a server that keeps to PEP 3333's letter."""

import sys
from http import HTTPStatus
from typing import NamedTuple

CHUNKS = [b"<h1>No such ", b"page", b"</h1>"]
WHOLE = b"".join(CHUNKS)


class Boom(Exception):
    pass


def _exc_info():
    try:
        raise Boom
    except Boom:
        return sys.exc_info()


def as_a_list(start):
    start()
    return list(CHUNKS)


def as_a_tuple(start):
    start()
    return tuple(CHUNKS)


def as_an_iterator(start):
    start()
    return iter(CHUNKS)


def starting_late(start):
    start()
    yield from CHUNKS


def with_empty_chunks(start):
    start()
    for chunk in CHUNKS:
        yield from (b"", chunk, b"")


def by_writing(start):
    write = start()
    for chunk in CHUNKS:
        write(chunk)
    return []


def writing_then_returning(start):
    start()(CHUNKS[0])
    return CHUNKS[1:]


def replacing_a_200(start):
    start(200)
    start(exc_info=_exc_info())
    return list(CHUNKS)


def replacing_a_200_late(start):
    start(200)
    start(exc_info=_exc_info())
    yield from CHUNKS


WHOLE_RESPONSES = [
    *(as_a_list, as_a_tuple, as_an_iterator, starting_late, with_empty_chunks, by_writing),
    *(writing_then_returning, replacing_a_200, replacing_a_200_late),
]


def raising_at_once(start):
    raise Boom


def raising_after_starting(start):
    start()
    raise Boom


def raising_after_writing(start):
    start()(WHOLE)
    raise Boom


def raising_before_a_late_start(start):
    yield from ()
    raise Boom


def raising_after_a_late_start(start):
    start()
    yield from ()
    raise Boom


def replaced_by_a_500(start):
    start()
    start(500, _exc_info())
    return list(CHUNKS)


def replaced_by_a_500_while_iterating(start):
    def body():
        start(500, _exc_info())
        yield from CHUNKS

    start()
    return body()


def raising_on_close(start):
    class Body(list):
        def close(self):
            raise Boom

    start()
    return Body(CHUNKS)


def raising_half_way(start):
    start()
    yield CHUNKS[0]
    raise Boom


def raising_at_the_end(start):
    start()
    yield from CHUNKS
    raise Boom


def replaced_after_output(start):
    start()
    yield CHUNKS[0]
    start(500, _exc_info())
    yield b"Sorry"


FAILING_BEFORE_OUTPUT = [
    *(raising_at_once, raising_after_starting, raising_before_a_late_start),
    *(raising_after_a_late_start, replaced_by_a_500, replaced_by_a_500_while_iterating),
]
FAILING_AFTER_OUTPUT = [
    *(raising_after_writing, raising_half_way, raising_at_the_end, raising_on_close),
    replaced_after_output,
]


class App:
    """Responds in one of the ways above, and counts each body's calls of `close`."""

    def __init__(self, way, status=404, headers=()):
        self.way, self.status, self.headers, self.closes = way, status, list(headers), []

    def __call__(self, environ, start_response):
        def start(status=self.status, exc_info=None):
            headers = [("Content-Type", "text/html"), *self.headers]
            line = f"{status} {HTTPStatus(status).phrase}"
            return start_response(line, headers, *([exc_info] if exc_info else []))

        body = self.way(start)
        if type(body) in (list, tuple):
            return body
        self.closes.append(0)
        return _Counted(body, self.closes, len(self.closes) - 1)


class _Counted:
    def __init__(self, body, closes, index):
        self._body, self._closes, self._index = body, closes, index

    def __iter__(self):
        return iter(self._body)

    def close(self):
        self._closes[self._index] += 1
        getattr(self._body, "close", lambda: None)()


class Served(NamedTuple):
    status: str | None
    headers: list
    chunks: list
    error: type | None

    @property
    def from_storage(self):
        return "Cache-Status" in dict(self.headers)


def serve(app, environ, hangs_up_after=None, stops_at_length=False):
    """`hangs_up_after` is the number of chunks that the client takes."""
    head, chunks, error = [None, []], [], None

    def start_response(status, headers, exc_info=None):
        if exc_info and any(chunks):
            raise exc_info[1]
        assert exc_info or head[0] is None
        headers.append(("Server", "strict"))
        head[:] = status, list(headers)
        headers.clear()
        return write

    def write(chunk):
        if len(chunks) == hangs_up_after:
            raise BrokenPipeError
        chunks.append(chunk)

    try:
        body = app(environ, start_response)
        try:
            for chunk in body if hangs_up_after != 0 else ():
                write(chunk)
                if stops_at_length and sum(map(len, chunks)) >= int(
                    dict(head[1])["Content-Length"]
                ):
                    break
        finally:
            if hasattr(body, "close"):
                body.close()
    except (Boom, BrokenPipeError) as raised:
        error = type(raised)
    return Served(*head, chunks, error)
