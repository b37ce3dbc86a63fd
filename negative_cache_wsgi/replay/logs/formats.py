"""What is known about each server's log, as data. To support another, add it here."""

import re

# The names of each field: JSON keys, W3C columns and nginx variables alike. The first name with a
# value wins. Case, "_", "-", ":" and "@" make no difference. A dot is either in a JSON key or a
# step into an object.
NAMES = {
    "time": "StartUTC StartLocal EdgeStartTimestamp msec time_iso8601 time_local timestamp(ms) "
    "proxy.timestamp timestamp time ts start_time time_start datetime date",
    "status": "proxy.statusCode status status_code DownstreamStatus EdgeResponseStatus "
    "httpRequest.status http.response.status_code http.status_code response.status "
    "response_status response_code sc-status elb_status_code response code",
    "request": "request request_line",
    "method": "method request_method request.method ClientRequestMethod httpRequest.requestMethod "
    "http.request.method http.method http_method cs-method verb proxy.method",
    "target": "request_uri request.uri RequestPath ClientRequestURI httpRequest.requestUrl "
    "url.original url.full request.url request_url http.url cs-uri url proxy.path "
    "x-envoy-origin-path",
    "path": "uri path url.path request.path ClientRequestPath cs-uri-stem document_uri",
    "query": "args query_string query url.query cs-uri-query",
    "agent": "http_user_agent user_agent request.headers.User-Agent "
    "request_User-Agent ClientRequestUserAgent httpRequest.userAgent user_agent.original "
    "http.user_agent http.useragent request.user_agent headers.User-Agent "
    "cs(User-Agent) cs-user-agent proxy.userAgent agent ua",
    "host": "http_host request.host request_host ClientRequestHost url.domain x-host-header "
    "cs-host cs(Host) proxy.host authority vhost host server_name domain http_x_forwarded_host "
    "s-sitename",
    "captured": "captured_headers",  # without their names
    "scheme": "scheme RequestScheme ClientRequestScheme url.scheme cs-protocol proxy.scheme",
    "tls": "request.tls.version",
    "credentials": "remote_user ClientUsername user.name http_cookie http_authorization "
    "request.headers.Cookie request.headers.Authorization cs-username cs(Cookie) cs-cookie",
    "cache": "upstream_cache_status CacheCacheStatus x-edge-detailed-result-type "
    "x-edge-response-result-type x-edge-result-type httpRequest.cacheHit cache_status "
    "response_state fastly_info_state handling hitmiss x_cache upstream_http_x_cache "
    "sent_http_x_cache sent_http_x_cache_status proxy.vercelCache cache",
    "revalidated": "httpRequest.cacheValidatedWithOriginServer",
    # Where a log has this field, a line with none, 0 or <NOSRV> did not reach the origin.
    "origin": "OriginResponseStatus target_status_code upstream_host",
    "outer": "fastly_is_edge",  # false where the shield wrote the line
    "id": "requestId",  # Vercel repeats a request with each line that its function prints
}

# Words in a cache status which say that the origin was not asked, and words which take that back,
# as in "TCP_REFRESH_HIT" and "hit-for-pass". "RefreshHit" and "HITPASS" are other words than "hit".
ANSWERED_AT_EDGE = {
    *("hit", "stale", "updating", "synth", "true", "prerender"),
    *("originshieldhit", "redirect", "functiongeneratedresponse", "lambdageneratedresponse"),
}
ASKED_ANYWAY = {"refresh", "for"}

# Lines of text, each as nginx's log_format would spell it. Unknown variables are skipped.
# $anything may hold spaces, and $rest takes what is left.
_AWS = (
    "$time_iso8601 $balancer $client $target_address $wait $work $send $status "
    '$target_status_code $received $sent "$request" "$http_user_agent"$rest'
)
_ENVOY_END = (
    '$received $sent $duration $upstream_time "$forwarded_for" "$http_user_agent" "$id" '
    '"$authority" "$upstream_host"$rest'
)
_ROUTER = '$anything method=$method path="$request_uri" host=$host $anything status=$status $rest'
TEMPLATES = {
    "AWS Application Load Balancer": f"$type {_AWS}",
    "AWS Classic Load Balancer": _AWS,
    "Envoy": f'[$time_iso8601] "$request" $status $flags {_ENVOY_END}',
    "Istio": f'[$time_iso8601] "$request" $status $flags $details $end "$failure" {_ENVOY_END}',
    "HAProxy": "$client [$time] $frontend $backend/$upstream_host $timers $status $sent "
    '$http_cookie $set_cookie $end $connections $captured_headers"$request"$rest',
    "HAProxy, CLF": '$client - - [$time_local] "$request" $status $sent "" "" $port $ms '
    '"$frontend" "$backend" "$upstream_host" $counts"$http_cookie" "$set_cookie"$captured_headers',
    "Heroku router": f"$time_iso8601 heroku[router]: {_ROUTER}",
    "Heroku router, drained": f"$size<$level>1 $time_iso8601 $drain heroku router - {_ROUTER}",
}

# What log collectors put before a line, as regular expressions. They may be nested. A JSON
# object takes its time from the group of that name.
_ISO = r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-][\d:]+)?"
_TAG = r'[^\s"]*[^\s":]: '
_COLOUR = r"(?:\x1b\[[\d;]*m)"
PREFIXES = {
    "indentation, or the mark that starts a file": r"[\s\ufeff]+",
    "Kubernetes": rf"{_ISO} std(?:out|err) [FP] ",
    "syslog, RFC 5424": r"(?:\d+ )?<\d+>1 (?:\S+ ){5}(?:(?:-|(?:\[[\w@.-]+(?: [^]]*)?\])+) )?",
    "syslog, RFC 3164": rf"(?:<\d+>)?[A-Z][a-z]{{2}} +\d+ [\d:.]+ \S+ (?:{_TAG})?",
    "rsyslog, journalctl and Heroku": rf"(?:<\d+>)?{_ISO} (?:\S+ )?{_TAG}",
    "docker logs --timestamps": rf"{_ISO} ",
    "Docker Compose, and process managers": rf"{_COLOUR}*(?:[\d:]{{8}} )?[\w.-]+ +\|{_COLOUR}* ",
    "kubectl logs --prefix": r"\[pod/\S+\] ",
    "colour": f"{_COLOUR}+",
    "Caddy's console": r"(?P<time>\d[\w:./+ -]{9,40})\t\S+\thttp\.log\.access\S*\t[^\t]*\t(?=\{)",
}
match_prefix = re.compile("|".join(PREFIXES.values())).match

# The keys under which log collectors put a line, or its JSON object, in a JSON object of their own.
ENVELOPES = ("log", "message", "MESSAGE", "msg", "textPayload", "jsonPayload", "line")
