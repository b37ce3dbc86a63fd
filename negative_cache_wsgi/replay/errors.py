"""How a replay fails."""

from ..report.document import printable


class ReplayError(Exception):
    """One line for the operator. It may quote a log, so it is made safe for a terminal."""

    def __init__(self, message: str) -> None:
        super().__init__(printable(message))
