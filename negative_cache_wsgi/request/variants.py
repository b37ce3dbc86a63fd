"""Picks, among a URL's entries, the ones that may answer a request."""

import hashlib
from functools import lru_cache

from ..rules.entry import Entry
from ..settings import Settings
from .encodings import accepts
from .variables import Environ, environ_key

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
        headers = {environ_key(header) for header in ALWAYS_VARY + settings.vary_headers}
        # The app routes on what follows SCRIPT_NAME, which some servers take from a header.
        self.keys = ("SCRIPT_NAME", *sorted(headers))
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

    def of(self, environ: Environ, mobile: bool, carrier: str, vary: tuple[str, ...]) -> bytes:
        digest = self._memoised(carrier, vary, *map(environ.get, self.keys + vary))
        return digest + (b"m" if mobile else b"d")

    def find(
        self, entries: list[Entry], environ: Environ, mobile: bool, carrier: str, usual: bytes
    ) -> Entry | None:
        """`usual` is the request's variant without a carrier or a Vary."""
        for entry in entries:
            vary = entry.vary
            variant = self.of(environ, mobile, carrier, vary) if carrier or vary else usual
            if entry.variant == variant and (not entry.encoding or _can_decode(environ, entry)):
                return entry
        return None


def _can_decode(environ: Environ, entry: Entry) -> bool:
    return all(accepts(environ, encoding) for encoding in entry.encoding.split(", "))
