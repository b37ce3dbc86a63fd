"""Connections to one server, as requests use them: pooled, and skipped while it is down."""

import contextlib
import threading
import time
from collections.abc import Callable
from typing import Any, Generic, NoReturn, Protocol, TypeVar

from ..errors import StoreError
from .background import log

PAUSE_S = 5.0


class Closeable(Protocol):
    def close(self) -> None: ...


Connection = TypeVar("Connection", bound=Closeable)
Result = TypeVar("Result")


class Link(Generic[Connection]):
    def __init__(
        self,
        name: str,
        connect: Callable[[], Connection],
        on_return: Callable[[Connection], object],
        limit: int,
        timeout_s: float,
    ) -> None:
        """`on_return` must succeed on a server that failed before anything else is asked of it."""
        self.name = name
        self.down = False
        self.unconfirmed = False  # a write was sent without waiting for its reply
        self._connect, self._on_return, self._timeout_s = connect, on_return, timeout_s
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
        """Raises StoreError if the server fails, or failed a moment ago."""
        if self.down and not even_if_down:
            if time.monotonic() < self._retry_at:
                raise StoreError(f"{self.name} is not answering: {self._cause}")
            self.recover()
        idle = self._idle
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._open()
        try:
            result = operation(connection, argument)
        except BaseException as error:
            self._discard(connection)
            self._fail(error)
        idle.append(connection)
        if idle is not self._idle:
            self._close_all(idle)
        return result

    def insist(
        self, operation: Callable[[Connection, Any], Result], argument: Any = None
    ) -> Result:
        """Like `run`, but tries a new connection before it gives up."""
        if not self.down:
            with contextlib.suppress(StoreError):
                return self.run(operation, argument)
        self.recover()
        return self.run(operation, argument)

    def recover(self) -> None:
        if self.down:
            self._retry_at = time.monotonic() + PAUSE_S
            self.run(lambda connection, _: self._on_return(connection), even_if_down=True)
            self.down = False
            log.info("%s is answering again.", self.name)

    def confirm(self, probe: Callable[[Connection, None], object]) -> None:
        """Makes a connection that lost an unacknowledged write fail now, not at its next use."""
        if self.unconfirmed:
            self.unconfirmed = False
            for _ in range(len(self._idle)):
                with contextlib.suppress(IndexError):
                    self._idle.append(self._idle.pop(0))
                self.run(probe)

    def close_connections(self) -> None:
        """One that is in use is closed when its operation ends."""
        idle, self._idle = self._idle, []
        self._close_all(idle)

    def _close_all(self, idle: list[Connection]) -> None:
        with contextlib.suppress(IndexError):
            while True:
                self._discard(idle.pop())

    def _open(self) -> Connection:
        give_up_at = time.monotonic() + self._timeout_s
        while not self._places.acquire(timeout=0.002):
            with contextlib.suppress(IndexError):
                return self._idle.pop()
            if time.monotonic() > give_up_at:
                self._fail(TimeoutError("every connection is busy"))
        try:
            return self._connect()
        except BaseException as error:
            self._places.release()
            self._fail(error)

    def _discard(self, connection: Connection) -> None:
        self._places.release()
        with contextlib.suppress(Exception):
            connection.close()

    def _fail(self, error: BaseException) -> NoReturn:
        if not isinstance(error, Exception):
            raise error
        self._cause = " ".join(str(error).split()) or type(error).__name__
        self._retry_at = time.monotonic() + PAUSE_S
        was_down, self.down = self.down, True
        if not was_down:
            log.warning("%s failed, so requests go to the origin: %s", self.name, self._cause)
        self.close_connections()
        raise StoreError(f"{self.name} failed: {self._cause}") from error
