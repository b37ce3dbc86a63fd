"""Answers the HTTP method PURGE, for any protocol."""

import hmac
from http import HTTPStatus

from msgspec.structs import replace

from .cache import Cache
from .errors import StoreError
from .publishing import Publisher
from .request.page import Page, Pages
from .request.variables import Variables
from .rules.headers import Answer
from .settings import Route
from .settings.loading import token_digest
from .support.background import FaultLog

_HEADERS = (
    ("Content-Type", "text/plain; charset=utf-8"),
    ("Cache-Control", "no-store"),
    ("X-Content-Type-Options", "nosniff"),
)
_NO_TOKEN = "Send 'Authorization: Bearer TOKEN', with the cache's 'purge_token'."
_NO_PAGE = "This names no page. Send PURGE to the URL that a crawler's GET has here"
_WILDCARD = "Only a last '*' is a wildcard, as in /products/*. Write any other as %2A."


class PurgeMethod:
    def __init__(self, cache: Cache) -> None:
        self._settings, self._publisher, self._faults = cache.settings, Publisher(cache), FaultLog()
        # A prefix need not match a route to have routes below it.
        self._pages = Pages(replace(cache.settings, routes=(Route(prefix="/"),)))

    def answer(self, request: Variables) -> Answer:
        """It waits for the store."""
        scheme, _, token = request.get("HTTP_AUTHORIZATION", "").partition(" ")
        is_right = hmac.compare_digest(token_digest(token), self._settings.purge_token or b"")
        if not (is_right and scheme.lower() == "bearer"):
            # Few plugins show their answers to anybody.
            self._faults.report("accept a PURGE", PermissionError("its token is wrong or missing"))
            return _reply(401, _NO_TOKEN, ("WWW-Authenticate", "Bearer"))
        page = self._pages.of_request(request)
        if page is None:
            hint = ", with the page's URL where 'page_url' says" if self._settings.page_url else ""
            return _reply(400, f"{_NO_PAGE}{hint}.")
        if "*" in page.resource[:-1]:
            return _reply(400, _WILDCARD)
        try:
            return _reply(200, self._purge(page))
        except StoreError as error:
            self._faults.report("carry out a PURGE", error)
            return _reply(503, f"Not purged, so send it again: {error}", ("Retry-After", "5"))

    def _purge(self, page: Page) -> str:
        publisher, (path, _, query) = self._publisher, page.resource.partition("?")
        if path.endswith("*"):
            prefix = path.removesuffix(".*").removesuffix("*")  # Plugins for Varnish send ".*".
            publisher.ban([page.origin + prefix], subtree=True)
            return f"Purged all that starts with {prefix}, on every host."
        urls = [page.origin + resource for resource in (page.resource, *page.readings)]
        if self._settings.page_url and not query.endswith("*"):
            publisher.purge(urls)
            return f"Purged {page.url}"
        # The Host may be an internal address, or a public name that a proxy hides from crawls.
        publisher.ban(urls)
        publisher.purge(urls)  # Only this ends the page's time dead.
        return f"Purged {path} with any query, on every host."


def _reply(status: int, text: str, *headers: tuple[str, str]) -> Answer:
    body = f"{text}\n".encode()
    length = "Content-Length", str(len(body))
    return f"{status} {HTTPStatus(status).phrase}", [*_HEADERS, length, *headers], body
