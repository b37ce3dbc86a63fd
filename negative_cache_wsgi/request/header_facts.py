"""What a request's headers say. Crawlers repeat theirs, so each set of them is read once."""

from msgspec import Struct

from ..settings import Settings
from . import urls
from .encodings import accepts, other_type_wanted
from .variables import SCHEME, Variables, header_key
from .variants import Variants

_ORIGINAL_URLS = ("HTTP_X_ORIGINAL_URL", "HTTP_X_REWRITE_URL")
_PLACE = (SCHEME, "HTTP_HOST", "HTTP_X_FORWARDED_HOST", "HTTP_X_FORWARDED_PREFIX", *_ORIGINAL_URLS)
_MAX_KNOWN = 1024
_MAX_KNOWN_CHARACTERS = 1024


class HeaderFacts(Struct, frozen=True, gc=False):
    origin: str = ""  # as the client named it; empty if the Host would not make a URL
    host: str = ""
    moved: bool = False  # these are from X-Forwarded-Host, and the Host is another
    staging: bool = False
    takes_gzip: bool = False
    wants_html: bool = True
    # What a proxy says that the client asked for. The guard checks each as another reading.
    forwarded_host: str | None = None  # if moved, the list ends with the Host
    forwarded_prefix: str = ""
    original_urls: tuple[str, ...] = ()
    variants: tuple[bytes, bytes] = (b"", b"")


class HeaderReader:
    def __init__(self, settings: Settings, variants: Variants) -> None:
        self._variants = variants
        self._staging = (header_key(settings.staging_header),) if settings.staging_header else ()
        keys = (*_PLACE, "HTTP_ACCEPT", "HTTP_ACCEPT_ENCODING", *self._staging, *variants.keys)
        self._keys = tuple(dict.fromkeys(keys))
        self._known: dict[tuple[str | None, ...], HeaderFacts] = {}

    def of(self, request: Variables) -> HeaderFacts:
        values = (*map(request.get, self._keys),)
        return self._known.get(values) or self._meet(values, request)

    def _meet(self, values: tuple[str | None, ...], request: Variables) -> HeaderFacts:
        # Only what it is remembered by, so that nothing else can pass to another request.
        headers = {key: x for key, x in zip(self._keys, values, strict=True) if x is not None}
        authority = headers.get("HTTP_HOST") or f"{request['SERVER_NAME']}:{request['SERVER_PORT']}"
        place = urls.origin_and_host(headers[SCHEME], authority[: urls.MAX_AUTHORITY_LENGTH])
        forwarded_host = headers.get("HTTP_X_FORWARDED_HOST")
        public = place and _public_place(headers[SCHEME], place[1], forwarded_host or "")
        facts = HeaderFacts(
            *public or place or ("", ""),
            moved=bool(public),
            staging=not headers.keys().isdisjoint(self._staging),
            takes_gzip=accepts(headers, "gzip"),
            wants_html=not other_type_wanted(headers),
            forwarded_host=f"{forwarded_host}, {authority}" if public else forwarded_host,
            forwarded_prefix=headers.get("HTTP_X_FORWARDED_PREFIX", ""),
            original_urls=tuple(filter(None, map(headers.get, _ORIGINAL_URLS))),
            variants=self._variants.usual(headers),
        )
        if headers.get("HTTP_HOST") and len(repr(values)) <= _MAX_KNOWN_CHARACTERS:
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
            self._known[values] = facts
        return facts


def _public_place(scheme: str, host: str, forwarded_host: str) -> tuple[str, str] | None:
    """The origin and host that the client asked for, if a proxy has put another in the Host.

    Each proxy appends to the list. The port is left out, since proxies often give their own.
    Anyone can send the header, so it only chooses the record: the variant holds the Host.
    """
    first = forwarded_host[: urls.MAX_AUTHORITY_LENGTH].partition(",")[0].strip()
    named = urls.origin_and_host(scheme, first)
    return urls.origin_and_host(scheme, named[1]) if named and named[1] != host else None
