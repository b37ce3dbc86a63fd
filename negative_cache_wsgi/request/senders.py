"""What a request's headers say. Crawlers repeat theirs, so each set of them is read once."""

from msgspec import Struct

from ..settings import Settings
from . import urls
from .encodings import accepts
from .variables import Environ, environ_key
from .variants import Variants

# Where a proxy tells what the client asked for. The guard checks each as another reading.
PREFIX_KEY = "HTTP_X_FORWARDED_PREFIX"
ORIGINAL_URL_KEYS = ("HTTP_X_ORIGINAL_URL", "HTTP_X_REWRITE_URL")
_REWRITING = (PREFIX_KEY, *ORIGINAL_URL_KEYS)
_PLACE = ("wsgi.url_scheme", "HTTP_HOST")
_MAX_KNOWN = 1024
_MAX_KNOWN_CHARACTERS = 1024


class Sender(Struct, frozen=True, gc=False):
    origin: str = ""  # empty if the Host would not make a URL
    host: str = ""
    staging: bool = False
    takes_gzip: bool = False
    rewritten: bool = False  # a proxy says that the client asked for another path
    # On desktop and on mobile, for an entry without a carrier or a Vary of its own.
    variants: tuple[bytes, bytes] = (b"", b"")


class Senders:
    def __init__(self, settings: Settings) -> None:
        self.variants = Variants(settings)
        self._staging = (environ_key(settings.staging_header),) if settings.staging_header else ()
        keys = (*_PLACE, "HTTP_ACCEPT_ENCODING", *self._staging, *_REWRITING, *self.variants.keys)
        self._keys = tuple(dict.fromkeys(keys))
        self._known: dict[tuple[str | None, ...], Sender] = {}

    def of(self, environ: Environ) -> Sender:
        values = (*map(environ.get, self._keys),)
        return self._known.get(values) or self._meet(values, environ)

    def _meet(self, values: tuple[str | None, ...], environ: Environ) -> Sender:
        # Only what it is remembered by, so that nothing else can pass to another request.
        headers = {key: x for key, x in zip(self._keys, values, strict=True) if x is not None}
        authority = headers.get("HTTP_HOST") or f"{environ['SERVER_NAME']}:{environ['SERVER_PORT']}"
        scheme, variant = headers["wsgi.url_scheme"], self.variants.of
        place = urls.origin_and_host(scheme, authority[: urls.MAX_AUTHORITY_LENGTH])
        sender = Sender(
            *place or ("", ""),
            staging=not headers.keys().isdisjoint(self._staging),
            takes_gzip=accepts(headers, "gzip"),
            rewritten=not headers.keys().isdisjoint(_REWRITING),
            variants=(variant(headers, False, "", ()), variant(headers, True, "", ())),
        )
        if headers.get("HTTP_HOST") and len(repr(values)) <= _MAX_KNOWN_CHARACTERS:
            if len(self._known) >= _MAX_KNOWN:
                self._known.clear()
            self._known[values] = sender
        return sender
