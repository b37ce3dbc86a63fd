"""How a store that evicts nothing by itself is kept within `max_store_bytes`.

It works like a ring buffer. Each write takes the next position in a count of all bytes written, and
whatever lies too far behind is deleted, so nothing is ever scanned. Brief values have a ring of
their own, so that crawls of live pages push no entry out.
"""

_BRIEF_S = 86_400


def is_brief(keep_s: int) -> bool:
    return keep_s <= _BRIEF_S


def ring_bytes(max_bytes: int, brief: bool) -> int:
    return max_bytes // 4 if brief else max_bytes - max_bytes // 4
