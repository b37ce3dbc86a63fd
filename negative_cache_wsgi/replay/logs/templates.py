"""Compiles a format in nginx's notation, such as `$host [$time_local] "$request" $status`."""

import re

from ...errors import ReplayError
from .fields import FIELD_OF, Incomplete, fields_among, line_of, plain
from .line import Line, Parse, respell_escapes

_split = re.compile(r"\$(?:\{(\w+)\}|(\w+))").split
_FIXED = {
    "time_local": r"\d\d/\w{3}/\d{4}:\d\d:\d\d:\d\d [+-]\d{4}",
    "time_iso8601": r"\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:?\d\d)?",
    "status": r"\d{1,3}",
    "is_args": r"\??",
    "rest": ".*",
}
# What a value cannot hold. This is what separates the parts of "$host$uri$is_args$args".
_STOPS = {
    **dict.fromkeys(("host", "http_host", "server_name", "server_port"), " /"),
    **dict.fromkeys(("request_uri", "args", "query_string"), " "),
    **dict.fromkeys(("uri", "document_uri"), "?"),
}
# Without quotes, these run to wherever the rest of the line fits. The bound keeps that quick.
_FREE_TEXT = dict.fromkeys(("http_user_agent", "anything"), ".{0,1024}?")
# These may be lists, such as "192.0.2.1, 10.0.0.1" or "502, 200 : 404".
_is_list = re.compile(r"upstream_|proxy_add_|(?:sent_)?http_(?!referer|host)").match
_LIST = r"[^ ]*(?:(?:(?<=[,;]) | : )[^ ]+)*(?<![,;])(?! : )"

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_GAP = r"(?:\s|#[^\n]*(?:\n|\Z))*"
_DIRECTIVE = re.compile(
    rf"{_GAP}(?:log_format\s+)?(?:[\w.-]+\s+)?(?:escape=\w+\s+)?"
    rf"(?P<strings>(?:{_GAP}(?:{_QUOTED}))+){_GAP}(?P<end>;{_GAP})?",
    re.DOTALL,
).fullmatch
_tokens = re.compile(rf"{_QUOTED}|#[^\n]*", re.DOTALL).findall
_ESCAPES = {"t": "\t", "r": "\r", "n": "\n", '"': '"', "'": "'", "\\": "\\"}
_escape = re.compile(r"""\\([trn"'\\])""")


def compile_template(template: str) -> Parse:
    """Raises Incomplete unless the variables can hold a request."""
    parts = _split(template.strip())
    literals = list(map(respell_escapes, parts[::3]))
    variables = [(a or b).lower() for a, b in zip(parts[1::3], parts[2::3], strict=True)]
    pattern, names = re.escape(literals[0]), []
    # After free text, a last value that could hold the separator would take some of that text.
    end = literals[-2][-1:] if _FREE_TEXT.keys() & variables[:-1] else ""
    for number, name in enumerate(variables, 1):
        value = _value(name, ("".join(literals[number:]) or end)[:1])
        if not literals[number] and number < len(variables) and name not in _FIXED | _STOPS:
            value = ""  # Nothing shows where it ends, so the next variable takes both.
        elif plain(name) in FIELD_OF:
            value = f"({value})"
            names.append("vhost" if name == "host" else plain(name))  # It is never the client.
        pattern += value + re.escape(literals[number])
    fields_among(names)
    matches = re.compile(pattern + r"\s*$").match

    def parse(text: str) -> Line:
        match = matches(respell_escapes(text))
        if match is None:
            raise ValueError("not in this format")
        return line_of(dict(zip(names, match.groups(), strict=True)))

    return parse


def _value(name: str, following: str) -> str:
    """The pattern of a variable, given the character after it, if any."""
    if name in _FIXED:
        return _FIXED[name]
    if name in _STOPS:
        return f"[^{re.escape(_STOPS[name] + following)}]*"
    if not following:
        return ".*"
    if name in _FREE_TEXT and following != '"':
        return _FREE_TEXT[name]
    if following == " " and name == "request":
        return r"[^ ]*(?: [^ ]+ HTTP/[\d.]+)?"
    if following == " " and _is_list(name):
        return _LIST
    if following == ":" and name.endswith("_addr"):
        return r"[\w.:-]{0,45}"  # IPv6 has colons of its own.
    return f"[^{re.escape(following)}]*"


def compile_log_format(pasted: str) -> Parse:
    """Takes a format, or nginx's whole directive. Raises ReplayError if it holds no request."""
    template = _template(pasted.strip()).strip()
    if "\n" in template or template.startswith("log_format"):
        raise ReplayError(
            "--log-format takes one format: a single line, or one whole log_format directive with "
            "its strings in quotes. Repeat the option for another format."
        )
    try:
        return compile_template(template)
    except Incomplete as missing:
        raise ReplayError(
            f"--log-format has no {missing}. It needs nginx's variables, such as $time_local, "
            f"$status and $request, in quotes that keep the shell from them. It is: {template}"
        ) from None


def _template(pasted: str) -> str:
    strings = [pasted]
    if directive := _DIRECTIVE(pasted):
        quoted = [each for each in _tokens(directive["strings"]) if each[0] != "#"]
        # In `"$time_local" "$request" "$status"`, the quotes are the log's own.
        is_bare = len(quoted) > 1 and pasted[0] == '"' and "\n" not in pasted
        if directive["end"] or not is_bare:
            strings = [each[1:-1] for each in quoted]
    return _escape.sub(lambda match: _ESCAPES[match[1]], "".join(strings))
