"""Connections to one server: limited in number, taken in turn, and skipped while it is down."""

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from time import monotonic
from typing import Any, Generic, Protocol, TypeVar

from ..errors import StoreError
from .background import FaultLog, begin, log, result_within

PAUSE_S = 5.0
_GRACE_S = 0.05


class _ThisThread(threading.local):
    is_cut_off = False  # Its requests have no time left to wait for any server.


this_thread = _ThisThread()


class Closeable(Protocol):
    def close(self) -> None: ...


Connection = TypeVar("Connection", bound=Closeable)
Result = TypeVar("Result")
Item = TypeVar("Item")


class Busy(StoreError):
    """No connection came free in time, which says nothing about the server."""


class Turns(Generic[Item]):
    """Hands items out in the order of asking. A semaphore lets a busy thread jump the queue."""

    def __init__(self, items: Iterable[Item], refusal: str) -> None:
        self.free, self._refusal = deque(items), refusal
        self.waiting: deque[tuple[threading.Lock, list[Item]]] = deque()
        self._serving = threading.Lock()

    def take(self, wait_s: float) -> Item:
        """The one that was last given back. Raises Busy."""
        try:
            return self.free.pop()
        except IndexError:
            given: list[Item] = []
        served = threading.Lock()
        served.acquire()
        self.waiting.append((served, given))
        try:
            self.serve()
            if served.acquire(timeout=wait_s):
                return given.pop()
            raise Busy(self._refusal)
        finally:
            with self._serving:
                if (served, given) in self.waiting:
                    self.waiting.remove((served, given))
            if given:
                self.give_back(given.pop())

    def give_back(self, item: Item) -> None:
        self.free.append(item)
        self.serve()

    def serve(self) -> None:
        with self._serving, contextlib.suppress(IndexError):
            while self.waiting:
                item = self.free.pop()
                served, given = self.waiting.popleft()
                given.append(item)
                served.release()


class _Place:
    """The right to one connection, from before it is opened until it is closed."""

    def __init__(self) -> None:
        self.connection: Any = None
        self.is_stale = self.was_used = False

    def empty(self) -> None:
        connection, self.connection, self.is_stale = self.connection, None, False
        if connection is not None:
            with contextlib.suppress(Exception):
                connection.close()


class Pool(Generic[Connection]):
    """Only `errors` are the server's. Any other exception is ours, and is no outage.

    `on_return` must succeed on a server that failed before anything else is asked of it.
    `open_within_s` is for a `connect` that takes no timeout. It then goes on in the background.
    """

    def __init__(
        self,
        name: str,
        connect: Callable[[], Connection],
        errors: tuple[type[Exception], ...],
        on_return: Callable[[Connection], object],
        limit: int,
        timeout_s: float,
        open_within_s: float | None = None,
        if_busy: str = "",
    ) -> None:
        self.name = name
        self.down = False
        self._connect, self._on_return = connect, on_return
        self._timeout_s, self._open_within_s = timeout_s, open_within_s
        self._errors: tuple[type[Exception], ...] = (OSError, StoreError, *errors)
        self._places = [_Place() for _ in range(limit)]
        self._turns = Turns(self._places, f"Every connection to {name} is busy.{if_busy}")
        self._faults = FaultLog()
        self._retry_at = 0.0
        self._cause = ""

    def run(
        self,
        operation: Callable[[Connection, Any], Result],
        argument: Any = None,
        even_if_down: bool = False,
    ) -> Result:
        """Raises StoreError if the server fails, or failed a moment ago. May run it twice."""
        if this_thread.is_cut_off:
            raise StoreError("No thread was free for the store within store_timeout_ms.")
        if self.down and not even_if_down:
            if monotonic() < self._retry_at:
                raise StoreError(f"{self.name} is not answering: {self._cause}")
            self.recover()
        try:
            return self.attempt(operation, argument)
        except Busy as error:
            self._faults.report("get a connection in time", error)
            raise
        except self._errors as error:
            self._cause = " ".join(str(error).split()) or type(error).__name__
            self._retry_at = monotonic() + PAUSE_S
            was_down, self.down = self.down, True
            if not was_down:
                log.warning("%s failed, so requests go to the origin: %s", self.name, self._cause)
            self.close_connections()
            raise StoreError(f"{self.name} failed: {self._cause}") from error

    def attempt(self, operation: Callable[[Connection, Any], Result], argument: Any) -> Result:
        """As `run`, for a caller that judges outages itself. Raises the server's own errors."""
        place = self._turns.take(self._timeout_s)
        if place.connection is None or place.is_stale:
            place = self._ready(place)
        if not (was_idle := place.connection is not None):
            self._open(place)
        started = monotonic()
        try:
            return operation(place.connection, argument)
        except Busy:
            raise
        except BaseException as error:
            place.is_stale = True
            is_prompt = monotonic() - started < self._timeout_s
            if not (was_idle and is_prompt and isinstance(error, self._errors)):
                raise
        finally:
            self._give_back(place)
        # Servers and firewalls close idle connections, so only a new one shows an outage.
        self.close_connections()
        return self.attempt(operation, argument)

    @contextlib.contextmanager
    def lend(self, wait_s: float) -> Iterator[Connection]:
        """For work that cannot be run twice, so an idle connection is tried out first."""
        place = self._ready(self._turns.take(wait_s))
        try:
            try:
                if place.connection is not None:
                    self._on_return(place.connection)
            except self._errors:
                place.empty()
            place.connection = place.connection or self._connect()
            yield place.connection
        except BaseException:
            place.is_stale = True
            raise
        finally:
            self._give_back(place)

    def recover(self) -> None:
        """Tries a server that failed now, and not after the pause. Raises StoreError."""
        if self.down:
            self._retry_at = monotonic() + PAUSE_S
            self.run(lambda connection, _: self._on_return(connection), even_if_down=True)
            self.down = False
            log.info("%s is answering again.", self.name)

    def close_connections(self) -> None:
        """One that is in use is closed when its operation ends."""
        self._close([place for place in self._places if place.connection is not None])

    def close_spares(self) -> None:
        """Closes those that have not been used since the last call, but keeps one."""
        self._close([place for place in list(self._turns.free)[:-1] if not place.was_used])
        for place in self._places:
            place.was_used = False

    def _close(self, places: list[_Place]) -> None:
        for place in places:
            place.is_stale = True
            with contextlib.suppress(ValueError, IndexError):  # It is in use, or was just taken.
                self._turns.free.remove(place)
                self._give_back(place)

    def _ready(self, place: _Place) -> _Place:
        """A place that is not stale, in exchange for this one.

        The last is opened for a queue or a long wait, not for two jobs that happen to meet.
        """
        turns, chosen = self._turns, None
        try:
            if not (place.connection or turns.free or turns.waiting or len(self._places) == 1):
                with contextlib.suppress(Busy):
                    chosen = turns.take(min(_GRACE_S, self._timeout_s))
            chosen = chosen or place
        finally:
            if chosen is not place:
                self._give_back(place)
        if chosen.is_stale:
            chosen.empty()
        return chosen

    def _open(self, place: _Place) -> None:
        """If it raises, the place is given back, but only once `connect` has ended."""

        def fill() -> None:
            place.connection = self._connect()

        opening = None
        try:
            if self._open_within_s is None:
                return fill()
            result_within(self._open_within_s, opening := begin("connect", fill))
        except BaseException:
            if opening is None:
                self._give_back(place)
            else:
                opening.add_done_callback(lambda _: self._give_back(place))
            raise

    def _give_back(self, place: _Place) -> None:
        if place.is_stale:
            place.empty()
        place.was_used, turns = True, self._turns
        if place.connection is None:
            turns.free.appendleft(place)
        else:
            turns.free.append(place)
        if turns.waiting:
            turns.serve()
