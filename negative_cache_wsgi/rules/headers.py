"""Headers: reading the origin's, and writing a hit's."""

from werkzeug.http import is_hop_by_hop_header, parse_list_header

from ..request.encodings import GZIP_NAMES
from ..request.variables import Headers, header_key
from .entry import Entry

# They belong to one client, to one moment, or to the bytes as the origin encoded them.
_NOT_STORED = {
    *("set-cookie", "set-cookie2", "proxy-connection", "date", "age", "vary"),
    *(
        "content-length",
        "content-encoding",
        "content-md5",
        "content-digest",
        "repr-digest",
        "digest",
    ),
}


def _plain(text: str) -> str:
    """str() hands back a subclass, such as Django's SafeString, which cannot be stored."""
    return str.__str__(str(text))


class ResponseHead:
    """A copy of the status and headers of a response that may be stored."""

    def __init__(self, status_line: str, headers: Headers) -> None:
        self.status_line, self.status = _plain(status_line), int(status_line[:3])
        self._headers = [(_plain(name), _plain(value)) for name, value in headers]
        self.has_cookie = any(name.lower() in ("set-cookie", "set-cookie2") for name, _ in headers)
        self.directives = {
            item.partition("=")[0].strip().lower() for item in self._list("cache-control")
        }
        self.vary = {name.lower() for name in self._list("vary")}
        lengths = self._list("content-length")
        self.length = int(lengths[0][:20]) if lengths and lengths[0].isdecimal() else None
        encoding = ", ".join(self._list("content-encoding")).lower()
        self.gzipped = encoding in GZIP_NAMES
        self.kept_encoding = "" if self.gzipped or encoding == "identity" else encoding

    def _list(self, wanted: str) -> list[str]:
        values = (value for name, value in self._headers if name.lower() == wanted)
        return [item for value in values for item in parse_list_header(value) if item]

    def vary_keys(self) -> tuple[str, ...]:
        """Accept-Encoding is left out, since each hit is encoded for its own client."""
        return tuple(sorted(header_key(name) for name in self.vary - {"accept-encoding"}))

    def stored_headers(self) -> Headers:
        dropped = _NOT_STORED | {name.lower() for name in self._list("connection")}
        vary = self._list("vary") + ([] if "accept-encoding" in self.vary else ["Accept-Encoding"])
        kept = [
            (name, value)
            for name, value in self._headers
            if name.lower() not in dropped and not is_hop_by_hop_header(name)
        ]
        return [*kept, ("Vary", ", ".join(vary))]


def hit_headers(entry: Entry, length: int, gzipped: bool, age_ms: int, fresh_ms: int) -> Headers:
    encoding = "gzip" if gzipped else entry.encoding
    added = [
        ("Content-Length", f"{length}"),
        ("Age", f"{age_ms // 1000}"),
        ("Cache-Status", f"negative-cache; hit; ttl={(fresh_ms - age_ms) // 1000}"),
    ]
    if encoding:
        added.append(("Content-Encoding", encoding))
    return entry.headers + added
