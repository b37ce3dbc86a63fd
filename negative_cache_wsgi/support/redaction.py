"""Makes text from a setting or a remote file fit for a message."""

import re

_HIDDEN = "***"
# Mistyped ones too: "https//", "https:/", or none at all.
_SCHEME = re.compile(r"\s*(?:[A-Za-z][A-Za-z0-9+.-]*(?::/+|//+)|//+)?")
# After a colon comes a password, in which people leave "/", "?" and "@" unescaped.
_USER = re.compile(r"[^/:]*:.*@|[^/?]*@", re.DOTALL)
_NOT_A_PORT = re.compile(r"^([^/?:\[]*:)(?![0-9]{0,5}(?:[/?]|\Z))[^/]*")
_QUERY_VALUE = re.compile(r"([^&=]*=)?[^&]+")


def redact(location: str) -> str:
    """A URL or path without its user, password and query values, even if it is mistyped."""
    scheme = match[0] if (match := _SCHEME.match(location)) else ""
    rest = location[len(scheme) :]
    if user := _USER.match(rest):
        # After a "?", the "@" may be part of a token, and so may all that follows it.
        rest = _HIDDEN if "?" in user[0] else rest[user.end() :]
    path, mark, query = rest.partition("?")
    if scheme.strip():
        path = _NOT_A_PORT.sub(rf"\1{_HIDDEN}", path)
    return printable(scheme + path + mark + _QUERY_VALUE.sub(rf"\1{_HIDDEN}", query))


def printable(text: str) -> str:
    """Spells out the characters that a terminal or a log would act on."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
