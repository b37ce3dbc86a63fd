"""A variant is a digest of all that a request and an entry must agree on, besides the URL."""

import hashlib
from functools import lru_cache

from ..settings import Settings
from .encodings import other_type_wanted
from .variables import Variables, header_key

# Each can change which page is meant, or who may see it.
ALWAYS_VARY = (
    "X-Forwarded-Host",
    "X-Forwarded-Proto",
    "X-Forwarded-Prefix",
    "X-Original-URL",
    "X-Rewrite-URL",
    "X-HTTP-Method-Override",
    "X-Prerender-Token",
    "X-Api-Key",
)


class Variants:
    def __init__(self, settings: Settings) -> None:
        headers = {header_key(header) for header in ALWAYS_VARY + settings.vary_headers}
        # The app routes on what follows SCRIPT_NAME, which some servers take from a header.
        self.keys = ("SCRIPT_NAME", *sorted(headers))
        # The URL may then have the forwarded host, while the app still goes by the Host.
        self._forwarded_keys = (*self.keys, "HTTP_HOST")
        # An entry stored under laxer rules does not answer under stricter ones.
        self._rules = (
            self.keys,
            settings.assume_shared,
            settings.ignore_no_store,
            settings.device_independent,
        )
        self._memoised = lru_cache(maxsize=128)(self._digest)

    def _digest(self, *agreed: object) -> bytes:
        return hashlib.blake2b(ascii((self._rules, agreed)).encode(), digest_size=12).digest()

    def of(
        self, request: Variables, mobile: bool, rest_of_line: str, vary: tuple[str, ...]
    ) -> bytes:
        keys = self._forwarded_keys if "HTTP_X_FORWARDED_HOST" in request else self.keys
        wanted = other_type_wanted(request)
        digest = self._memoised(rest_of_line, vary, wanted, *map(request.get, keys + vary))
        return digest + (b"m" if mobile else b"d")

    def usual(self, request: Variables) -> tuple[bytes, bytes]:
        """On desktop and on mobile, for an entry with no `rest_of_line` and no Vary of its own."""
        return self.of(request, False, "", ()), self.of(request, True, "", ())
