"""Connections to one server, as requests use them: pooled, and skipped while it is down."""

import contextlib
import threading
from collections.abc import Callable
from time import monotonic
from typing import Any, Generic, NoReturn, Protocol, TypeVar

from ..errors import StoreError
from .background import log

PAUSE_S = 5.0


class Closeable(Protocol):
    def close(self) -> None: ...


Connection = TypeVar("Connection", bound=Closeable)
Result = TypeVar("Result")


class Pool(Generic[Connection]):
    """Only `errors` are the server's. Any other exception is ours, and is no outage.

    `on_return` must succeed on a server that failed before anything else is asked of it.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], Connection],
        errors: tuple[type[Exception], ...],
        on_return: Callable[[Connection], object],
        limit: int,
        timeout_s: float,
    ) -> None:
        self.name = name
        self.down = False
        self._connect, self._on_return, self._timeout_s = connect, on_return, timeout_s
        self._errors: tuple[type[Exception], ...] = (OSError, StoreError, *errors)
        self._idle: list[Connection] = []
        self._places = threading.BoundedSemaphore(limit)
        self._retry_at = 0.0
        self._cause = ""

    def run(
        self,
        operation: Callable[[Connection, Any], Result],
        argument: Any = None,
        even_if_down: bool = False,
    ) -> Result:
        """Raises StoreError if the server fails, or failed a moment ago. May run it twice."""
        started = monotonic()
        if self.down and not even_if_down:
            if started < self._retry_at:
                raise StoreError(f"{self.name} is not answering: {self._cause}")
            self.recover()
        idle = self._idle
        try:
            connection, was_idle = idle.pop(), True
        except IndexError:
            connection, was_idle = self._open(), False
        try:
            result = operation(connection, argument)
        except BaseException as error:
            self._discard(connection)
            if not isinstance(error, self._errors):
                raise
            if not was_idle or monotonic() - started >= self._timeout_s:
                self._fail(error)
            # Servers and firewalls close idle connections, so only a new one shows an outage.
            self.close_connections()
            return self.run(operation, argument, even_if_down)
        idle.append(connection)
        if idle is not self._idle:
            self._close_all(idle)
        return result

    def recover(self) -> None:
        """Tries a server that failed now, and not after the pause. Raises StoreError."""
        if self.down:
            self._retry_at = monotonic() + PAUSE_S
            self.run(lambda connection, _: self._on_return(connection), even_if_down=True)
            self.down = False
            log.info("%s is answering again.", self.name)

    def close_connections(self) -> None:
        """One that is in use is closed when its operation ends."""
        idle, self._idle = self._idle, []
        self._close_all(idle)

    def _close_all(self, idle: list[Connection]) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._discard(idle.pop())

    def _open(self) -> Connection:
        give_up_at = monotonic() + self._timeout_s
        while not self._places.acquire(timeout=0.002):
            with contextlib.suppress(IndexError):
                return self._idle.pop()
            if monotonic() > give_up_at:
                self._fail(TimeoutError("every connection is busy"))
        try:
            return self._connect()
        except BaseException as error:
            self._places.release()
            if isinstance(error, self._errors):
                self._fail(error)
            raise

    def _discard(self, connection: Connection) -> None:
        self._places.release()
        with contextlib.suppress(Exception):
            connection.close()

    def _fail(self, error: BaseException) -> NoReturn:
        self._cause = " ".join(str(error).split()) or type(error).__name__
        self._retry_at = monotonic() + PAUSE_S
        was_down, self.down = self.down, True
        if not was_down:
            log.warning("%s failed, so requests go to the origin: %s", self.name, self._cause)
        self.close_connections()
        raise StoreError(f"{self.name} failed: {self._cause}") from error
