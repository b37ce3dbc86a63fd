"""The two forms of a URL: narrow for entries and targets, wide for the guard."""

import posixpath
import re
import string
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote, unquote, unquote_to_bytes

import idna

from ..support.redaction import redact

MAX_URL_LENGTH = 8192
MAX_AUTHORITY_LENGTH = 300

_UNRESERVED = string.ascii_letters + string.digits + "-._~"
_PATH_MARKS = "/:@!$&'()*+,;=[]"
_LITERAL = re.escape(_UNRESERVED + _PATH_MARKS)
is_plain_path = re.compile(f"/[{_LITERAL}]*").fullmatch
_NOT_LITERAL = re.compile(f"%[0-9A-Fa-f]{{2}}|[^{_LITERAL}?]")
_ABSOLUTE = re.compile(r"(?is)(https?)://(?:[^/?#]*@)?([^/?#]*)([^#]*)(?:#!(.*))?")
_AUTHORITY = re.compile(r"([a-z0-9_.-]{1,253}|\[[0-9a-f:.]{2,45}\])(?::([0-9]{0,5}))?")
_DEFAULT_PORTS = {"http": 80, "https": 443}
# What tells files from pages, where no routes say what an app renders.
_EXTENSIONS = frozenset(
    """
    apng avif bmp cur gif heic ico jfif jpeg jpg png psd svg tif tiff webp
    css js json map mjs swf wasm webmanifest  eot otf ttf woff woff2
    avi flac flv m3u8 m4a m4v mkv mov mp3 mp4 mpeg mpg ogg ogv wav webm wmv
    atom csv ics rss txt xml xsl  doc docx epub odp ods odt pdf ppt pptx rtf xls xlsx
    7z apk bz2 deb dmg exe gem gz iso jar msi rar rpm tar tgz whl xz zip
    """.split()  # noqa: SIM905
)
_EMBEDDED = re.compile(r"(?i)(?=(https?):/+(.*))", re.DOTALL)
_MAX_ESCAPE_DEPTH = 8
# Crawlers ask for "/shop#!/hat" as "/shop?_escaped_fragment_=/hat".
_FRAGMENT_PARAM = re.compile(r"[?&]_escaped_fragment_=([^&]*)\Z")
_EMPTY_FRAGMENTS = ("_escaped_fragment_=", "_escaped_fragment_")
_ESCAPED_HASHBANG = re.compile("%23(?:!|%21)")


@lru_cache(maxsize=1024)
def origin_and_host(scheme: str, authority: str) -> tuple[str, str] | None:
    """`scheme://host[:port]` and the bare host, or None if they would not make a URL.

    Callers cut the authority to MAX_AUTHORITY_LENGTH, which no valid one reaches.
    """
    scheme = scheme.lower()
    match = _AUTHORITY.fullmatch(authority.lower())
    if match is None or scheme not in _DEFAULT_PORTS:
        return None
    host = match[1]
    port = f":{int(match[2])}" if match[2] and int(match[2]) != _DEFAULT_PORTS[scheme] else ""
    return f"{scheme}://{host}{port}", host.rstrip(".")


def _respell(match: re.Match[str]) -> str:
    text = match[0]
    if len(text) == 1:
        return f"%{ord(text):02X}"
    character = chr(int(text[1:], 16))
    return character if character in _UNRESERVED else text.upper()


def normalise_escapes(octets: str) -> str:
    """RFC 3986's one spelling of a path or query, given as WSGI gives it: a byte a character.

    Dot segments stay, because apps route `/x/../a` and `/a` differently.
    """
    return _NOT_LITERAL.sub(_respell, octets)


def is_respelt(url: str) -> bool:
    """Whether a browser that is given this URL sends anything but its narrow form.

    It escapes spaces and what is not ASCII by itself, and leaves the rest as it is.
    """
    return url.partition("?")[1:] == ("?", "") or any(
        "!" <= match[0][0] <= "~" and _respell(match) != match[0]
        for match in _NOT_LITERAL.finditer(url)
    )


def escape_path(decoded_octets: str) -> str:
    return quote(decoded_octets, safe=_PATH_MARKS, encoding="latin-1")


def unescape_octets(text: str) -> str:
    return unquote_to_bytes(text.encode("latin-1")).decode("latin-1")


def octets_to_text(octets: str) -> str:
    return octets.encode("latin-1").decode("utf-8", "replace")


def split_url(url: str) -> tuple[str, str, str]:
    """The narrow form of an absolute URL, as its origin, its host, and its path and query."""
    match = _ABSOLUTE.match(url.strip()) if isinstance(url, str) else None
    if match:
        scheme, authority, rest, hashbang = match.groups()
        if hashbang is not None:
            rest = _with_fragment_param(rest, hashbang)
        if not authority.isascii() and len(authority) < MAX_AUTHORITY_LENGTH:
            authority = _to_punycode(authority)
        where = origin_and_host(scheme, authority[:MAX_AUTHORITY_LENGTH])
        if where and not is_plain_path(rest):
            path, _, query = normalise_escapes(rest.encode().decode("latin-1")).partition("?")
            rest = join_query(path or "/", query)
        if where and len(rest) > MAX_URL_LENGTH:
            raise ValueError(f"{redact(url)[:80]!r}... is longer than {MAX_URL_LENGTH} characters.")
        if where:
            return where[0], where[1], rest
    shown = redact(url) if isinstance(url, str) else url
    raise ValueError(
        f"{shown!r} is not an absolute http(s) URL, such as 'https://shop.example/hat'."
    )


def _with_fragment_param(resource: str, fragment: str, safe: str = "/:@!$'()*,;=?") -> str:
    return f"{resource}{'&' if '?' in resource else '?'}_escaped_fragment_={quote(fragment, safe)}"


def hashbang_reading(resource: str) -> str | None:
    """The page that a path and query mean if a sender has escaped their "#!"."""
    before, *fragment = _ESCAPED_HASHBANG.split(resource, maxsplit=1)
    return _with_fragment_param(before, *fragment) if fragment else None


def hashbang_spellings(resource: str) -> set[str]:
    """The ways in which crawlers and senders ask for a "#!" page. Empty for any other page."""
    found = _FRAGMENT_PARAM.search(resource)
    if found is None:
        return set()
    before, fragment = resource[: found.start()], unquote(found[1])
    return {
        _with_fragment_param(before, fragment),
        _with_fragment_param(before, fragment, safe=""),
        _with_fragment_param(before, fragment, safe="!"),
        before + normalise_escapes(f"#!{fragment}".encode().decode("latin-1")),
    }


def twins(resource: str) -> set[str]:
    """A path and query with and without a trailing slash and an empty `_escaped_fragment_`."""
    path, _, query = resource.partition("?")
    own = "&".join(param for param in query.split("&") if param not in _EMPTY_FRAGMENTS)
    queries = {query, own, *(f"{own}&{empty}" if own else empty for empty in _EMPTY_FRAGMENTS)}
    bare = path.rstrip("/")
    return {join_query(each, q) for each in (path, bare or "/", bare + "/") for q in queries}


def _to_punycode(authority: str) -> str:
    host, colon, port = authority.partition(":")
    try:
        # idna.encode would refuse names that browsers and crawlers take, such as ones with "_".
        labels = idna.uts46_remap(host, std3_rules=False).split(".")
    except UnicodeError:
        return ""
    encoded = (x if x.isascii() else "xn--" + x.encode("punycode").decode() for x in labels)
    return ".".join(encoded) + colon + port


def join_query(path: str, query: str) -> str:
    return f"{path}?{query}" if query else path


def fill_in(template: str, url: str) -> str:
    values = {"{url}": url, "{quoted_url}": quote(url, safe="")}
    return re.sub(r"\{(quoted_)?url\}", lambda field: values[field[0]], template)


def in_order(resource: str) -> str:
    """A path and query, with the parameters sorted."""
    if "&" not in resource:
        return resource
    path, mark, query = resource.partition("?")
    return path + mark + "&".join(sorted(query.split("&")))


def unescape_fully(text: str) -> str:
    """Undoes escapes, and escapes of escapes, as proxies add them."""
    if "%" not in text:
        return text
    octets = text.encode()
    for _ in range(_MAX_ESCAPE_DEPTH):
        octets, before = unquote_to_bytes(octets), octets
        if octets == before:
            break
    try:
        return unicodedata.normalize("NFC", octets.decode())
    except UnicodeDecodeError:
        # An older site spells "é" as %E9.
        return octets.decode("latin-1")


def wide_form(resource: str) -> str:
    """One string for every spelling of a narrow path and query that may mean the same page."""
    if (
        "%" not in resource
        and "?" not in resource
        and "//" not in resource
        and "/." not in resource
    ):
        return resource.rstrip("/")
    path, _, query = unescape_fully(resource).partition("?")
    path = posixpath.normpath("/" + path.lstrip("/")).rstrip("/")
    # The first "?" may have been the path's own %3F, with a trailing slash and the query after it.
    params = {param.rstrip("/=") for param in query.replace("+", " ").replace("?", "&").split("&")}
    return join_query(path, "&".join(sorted(params - {"", "_escaped_fragment_"})))


def embedded_urls(resource: str) -> Iterator[str]:
    """Every absolute URL that a path or query may be carrying, in each way of reading it."""
    path, _, query = resource.partition("?")
    pieces = dict.fromkeys((resource, path, *query.split("&")))
    # Unescaped once, the page's own %3F still differs from the "?" before its query.
    for text in dict.fromkeys((*map(unquote, pieces), *map(unescape_fully, pieces))):
        for match in _EMBEDDED.finditer(text):
            # A "#" or a space here was escaped, so it is part of the page's path or query.
            yield f"{match[1]}://{quote(match[2], safe=_PATH_MARKS + '?%')}"


def is_file(target: str) -> bool:
    return target.partition("?")[0].rpartition(".")[2].lower() in _EXTENSIONS
