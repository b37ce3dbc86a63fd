"""Reads `--log-format`: a format alone, or nginx's whole directive as it was pasted."""

import re

from ..errors import ReplayError
from .layout import Incomplete
from .line import Parse
from .templates import compile_template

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


def compile_log_format(pasted: str) -> Parse:
    """Raises ReplayError for a format that cannot give a request."""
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
