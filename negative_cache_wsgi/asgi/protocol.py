"""ASGI's types, and a scope spelt as the engine's request variables and back."""

from collections.abc import Awaitable, Callable, Iterable, MutableMapping
from functools import lru_cache
from http.client import responses
from typing import Any

from ..request.origin import SOURCE_KEY
from ..request.urls import octets_to_text
from ..request.variables import CONTEXT, METHOD, SCHEME, Headers, Variables, header_key

Scope = MutableMapping[str, Any]
Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Application = Callable[[Scope, Receive, Send], Awaitable[None]]

START, BODY, PATHSEND = "http.response.start", "http.response.body", "http.response.pathsend"

# They belong to the client's own connection, or to the response that it got.
_NOT_CARRIED = ("extensions", SOURCE_KEY)


@lru_cache(maxsize=256)
def _key(name: bytes) -> str:
    return header_key(name.decode("latin-1"))


def variables_of(scope: Scope) -> dict[str, Any]:
    mount, path = _octets(scope.get("root_path", "")), _octets(scope["path"])
    host, port = scope.get("server") or ("", "")
    request = {
        METHOD: scope["method"],
        SCHEME: scope.get("scheme", "http"),
        "SCRIPT_NAME": mount,
        # Servers differ on whether the path begins with the root path.
        "PATH_INFO": path[len(mount) :] if f"{path}/".startswith(f"{mount}/") else path,
        "QUERY_STRING": scope.get("query_string", b"").decode("latin-1"),
        "RAW_URI": (scope.get("raw_path") or b"").decode("latin-1"),
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
    }
    for name, raw in scope["headers"]:
        # "x_api_key" gets the key of "x-api-key", but to the app it is another header.
        key, value = _key(name), (b"_" + raw if b"_" in name else raw).decode("latin-1")
        request[key] = f"{request[key]},{value}" if key in request else value
    if getattr(scope.get("user"), "is_authenticated", False):
        request["REMOTE_USER"] = "authenticated"
    return request


def carried(scope: Scope) -> Scope:
    """A copy for a re-check, to be taken before the app has changed the scope."""
    copy = {key: value for key, value in scope.items() if key not in _NOT_CARRIED}
    return {**copy, "state": dict(scope.get("state", ()))}


def scope_for(request: Variables, lifespan: Scope) -> Scope:
    """A re-check's scope is its crawler's. A target's render has only its variables."""
    if CONTEXT in request:
        scope = carried(request[CONTEXT][1])
        headers = [header for header in scope["headers"] if _key(header[0]) in request]
        return {**scope, "method": request[METHOD], "headers": headers}
    mount = request["SCRIPT_NAME"]
    named = ((key[5:], value) for key, value in request.items() if key.startswith("HTTP_"))
    return {
        **carried(lifespan),
        **{key: value for key, value in request.items() if key.startswith("negative_cache.")},
        "type": "http",
        "asgi": {"version": "3.0"},
        "http_version": "1.1",
        "method": request[METHOD],
        "scheme": request[SCHEME],
        "root_path": octets_to_text(mount),
        "path": octets_to_text(mount + request["PATH_INFO"]),
        "raw_path": request["RAW_URI"].partition("?")[0].encode("latin-1"),
        "query_string": request["QUERY_STRING"].encode("latin-1"),
        "headers": raw_headers((name.replace("_", "-"), value) for name, value in named),
        "server": (request["SERVER_NAME"], int(request["SERVER_PORT"])),
        "client": (request["REMOTE_ADDR"], 0),
    }


def head_of(start: Message) -> tuple[str, Headers]:
    status = int(start["status"])
    headers = [(k.decode("latin-1"), v.decode("latin-1")) for k, v in start.get("headers", ())]
    return f"{status} {responses.get(status, 'Unknown')}", headers


def file_of(pathsend: Message, limit: int) -> bytes:
    """One byte past the limit shows that the file is longer. It blocks."""
    with open(pathsend["path"], "rb") as file:
        return file.read(limit + 1)


def raw_headers(headers: Iterable[tuple[str, str]]) -> list[tuple[bytes, bytes]]:
    return [(name.lower().encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def _octets(text: str) -> str:
    return text if text.isascii() else text.encode("utf-8", "surrogatepass").decode("latin-1")
