"""Headers: reading the origin's, and writing a hit's."""

from collections import defaultdict

from werkzeug.http import is_hop_by_hop_header, parse_list_header

from ..request.encodings import GZIP_NAMES
from ..request.variables import Headers, header_key
from .entry import Entry

# They belong to one client, to one moment, or to the bytes as the origin encoded them.
_NOT_STORED = {
    *("set-cookie", "set-cookie2", "proxy-connection", "date", "age", "vary", "content-length"),
    *("content-encoding", "content-md5", "content-digest", "repr-digest", "digest"),
}
# The endings of headers that hold directives, such as CDN-Cache-Control.
_DIRECTIVES = ("cache-control", "surrogate-control", "edge-control")
# A hit is for crawlers alone, so it has no header that lets a shared cache keep it.
_FOR_CACHES = (*_DIRECTIVES, "expires")
_PASSED_ON = ("no-store", "no-cache", "no-transform")

Answer = tuple[str, Headers, bytes]  # the status line comes first


def _plain(text: str) -> str:
    """str() hands back a subclass, such as Django's SafeString, which cannot be stored."""
    return str.__str__(str(text))


class ResponseHead:
    """A copy of the status and headers of a response that may be stored."""

    def __init__(self, status_line: str, headers: Headers) -> None:
        self.status_line, self.status = _plain(status_line), int(status_line[:3])
        self._headers = [(_plain(name), _plain(value)) for name, value in headers]
        self._values = defaultdict(list)
        for name, value in self._headers:
            self._values[name.lower()].append(value)
        self.has_cookie = "set-cookie" in self._values or "set-cookie2" in self._values
        # Each directive with its arguments, from all headers that hold directives.
        self.directives: dict[str, list[str]] = {}
        for header in [name for name in self._values if name.endswith(_DIRECTIVES)]:
            for item in self._list(header):
                name, _, argument = item.partition(";")[0].partition("=")
                self.directives.setdefault(name.strip().lower(), []).append(argument)
        self.vary = {name.lower() for name in self._list("vary")}
        self.length, self.age_s = self._number("content-length"), self._number("age") or 0
        encoding = ", ".join(self._list("content-encoding")).lower()
        untouchable = "no-transform" in self.directives
        self.gzipped = encoding in GZIP_NAMES and not untouchable
        self.kept_encoding = "" if self.gzipped or encoding == "identity" else encoding
        self.as_is = untouchable or bool(self.kept_encoding)

    def values(self, name: str) -> list[str]:
        return self._values.get(name, [])

    def vary_keys(self) -> tuple[str, ...]:
        """Accept-Encoding is left out, since each hit is encoded for its own client."""
        return tuple(sorted(header_key(name) for name in self.vary - {"accept-encoding"}))

    def stored_headers(self) -> Headers:
        dropped = _NOT_STORED | {name.lower() for name in self._list("connection")}
        vary = self._list("vary") + ([] if "accept-encoding" in self.vary else ["Accept-Encoding"])
        control = ["private", *(name for name in _PASSED_ON if name in self.directives)]
        kept = [
            (name, self._weakened(value) if lower == "etag" else value)
            for name, value in self._headers
            if (lower := name.lower()) not in dropped
            and not (is_hop_by_hop_header(name) or lower.endswith(_FOR_CACHES))
        ]
        return [*kept, ("Vary", ", ".join(vary)), ("Cache-Control", ", ".join(control))]

    def _weakened(self, etag: str) -> str:
        """A strong ETag names exact bytes, and a hit may be encoded anew."""
        return etag if self.as_is or etag.startswith("W/") else f"W/{etag}"

    def _list(self, name: str) -> list[str]:
        return [item for value in self.values(name) for item in parse_list_header(value) if item]

    def _number(self, name: str) -> int | None:
        items = self._list(name)
        return int(items[0][:12]) if items and items[0].isdecimal() else None


def predicted_headers(content_type: str, length: int, gzipped: bool) -> Headers:
    """No other header of another URL's response is passed on, since it may be about that URL."""
    return [
        ("Content-Type", content_type),
        ("Content-Length", f"{length}"),
        ("Cache-Control", "private"),
        ("Cache-Status", "negative-cache; hit; detail=predicted"),
        ("Vary", "Accept-Encoding"),
        *[("Content-Encoding", "gzip")] * gzipped,
    ]


def hit_headers(entry: Entry, length: int, gzipped: bool, age_ms: int, fresh_ms: int) -> Headers:
    encoding = "gzip" if gzipped else entry.encoding
    added = [
        ("Content-Length", f"{length}"),
        ("Age", f"{entry.age_s + age_ms // 1000}"),
        ("Cache-Status", f"negative-cache; hit; ttl={(fresh_ms - age_ms) // 1000}"),
    ]
    if encoding:
        added.append(("Content-Encoding", encoding))
    return entry.headers + added
