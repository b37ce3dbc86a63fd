"""JSON lines, under the field names of nginx, Caddy, Traefik, Cloudflare, ECS and Google Cloud."""

from functools import lru_cache
from typing import Any

import msgspec

from .line import Line, respell_escapes, split_request
from .times import to_ms

# The first name that a line has wins. A dot is either in the key or a step into an object.
# The outermost key may be in any case, and with or without "_", "-" and "@".
_NAMES = {
    "time": "StartUTC StartLocal EdgeStartTimestamp msec time_iso8601 time_local timestamp time ts "
    "datetime date",
    "status": "status status_code DownstreamStatus EdgeResponseStatus httpRequest.status "
    "http.response.status_code http.status_code response.status response_status response_code "
    "response",
    "method": "method request_method request.method ClientRequestMethod httpRequest.requestMethod "
    "http.request.method http.method http_method verb",
    "target": "request_uri request.uri RequestPath ClientRequestURI httpRequest.requestUrl "
    "url.original url.full request.url request_url http.url url",
    "request": "request request_line",
    "path": "uri path url.path request.path ClientRequestPath",
    "query": "args query_string query url.query",
    "agent": "http_user_agent user_agent request.headers.User-Agent request.headers.user-agent "
    "request_User-Agent ClientRequestUserAgent httpRequest.userAgent user_agent.original "
    "http.user_agent http.useragent request.user_agent headers.User-Agent headers.user-agent "
    "agent ua",
    "host": "http_host request.host RequestHost ClientRequestHost url.domain vhost host "
    "server_name",
    "scheme": "scheme RequestScheme ClientRequestScheme url.scheme",
    "tls": "request.tls.version",
    "credentials": "remote_user ClientUsername user.name http_cookie http_authorization "
    "request.headers.Cookie request.headers.Authorization",
}
_ABSENT = ("", "-")
_SCALARS = (str, int, float)
_UNMARKED = str.maketrans("", "", "_-@")
_decode = msgspec.json.Decoder(dict[str, Any]).decode


def parse_json(text: str) -> Line:
    """Raises ValueError unless the line has a time, a status and a request."""
    fields = _fields(_record(text))
    get = fields.get
    method, target = split_request(str(fields["request"])) if "request" in fields else ("", "")
    if "target" in fields or not target:
        target = str(get("target") or get("path", target))
    if "query" in fields and "?" not in target:
        target += "?" + str(fields["query"]).removeprefix("?")
    method = str(get("method", method)).strip().upper()  # ECS has had it in lower case
    try:
        at, status = to_ms(fields["time"]), int(fields["status"])
    except KeyError:
        raise ValueError("no time or no status") from None
    # A server that could not read the request logs a 400 without one.
    if not 0 <= status < 1000 or not ((method and target) or status == 400):
        raise ValueError("no request")
    scheme = get("scheme") or ("tls" in fields and "https")
    host = f"{scheme}://{get('host', '')}" if scheme else str(get("host", ""))
    return Line(at, method, target, status, str(get("agent", "")), host, not get("credentials"))


def _record(text: str) -> dict[str, Any]:
    try:
        try:
            return _decode(text)
        except msgspec.DecodeError:
            # Apache, and nginx without escape=json, write \xC3, which JSON does not have.
            return _decode(respell_escapes(text))
    except (msgspec.DecodeError, RecursionError):
        raise ValueError("not a JSON object") from None


def _fields(record: dict[str, Any]) -> dict[str, str | float]:
    places = _places(tuple(record), tuple(map(type, record.values())))
    return {
        field: value
        for field, key, steps in places
        if (value := _inside(record[key], steps) if steps else record[key]) not in _ABSENT
    }


def _inside(value: Any, steps: list[str]) -> Any:
    for step in steps:
        if type(value) is not dict or step not in value:
            return ""
        value = value[step]
    if type(value) is list and value:
        value = value[0]  # of a header
    return value if type(value) in _SCALARS else ""


@lru_cache(maxsize=64)
def _places(keys: tuple[str, ...], types: tuple[type, ...]) -> list[tuple[str, str, list[str]]]:
    """Where fields may be in a record of this shape, the best last: a key, and steps inside it."""
    shape = {_plain(key): (key, kind) for key, kind in zip(keys, types, strict=True)}
    return [
        (field, shape[spelling][0], steps)
        for field, spelling, steps in reversed(_CANDIDATES)
        if spelling in shape and shape[spelling][1] in ((dict,) if steps else _SCALARS)
    ]


def _plain(key: str) -> str:
    return key.lower().translate(_UNMARKED)


_CANDIDATES = [
    (field, _plain(".".join(parts[:cut])), parts[cut:])
    for field, names in _NAMES.items()
    for parts in (name.split(".") for name in names.split())
    for cut in range(1, len(parts) + 1)
]
