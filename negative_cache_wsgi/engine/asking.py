"""Bounds the requests that the cache itself makes of the origin: re-checks and probes."""

import threading

from ..request.origin import AskOrigin, OriginResponse
from ..request.variables import Variables, asking_again, is_threaded
from ..settings import Settings
from ..support.threads import Threads

_PLACES_IF_THREADED = 8


class Asker:
    def __init__(self, settings: Settings, ask_origin: AskOrigin) -> None:
        self._settings, self._ask_origin = settings, ask_origin
        self._places = settings.max_concurrent_checks or _PLACES_IF_THREADED
        self.threads = Threads("re-check", self._places)
        self.taken = 0  # A request that hangs keeps its place.
        self._counting = threading.Lock()

    def take_place(self, request: Variables) -> bool:
        # An app that is served one request at a time is sized for that, and so is its database.
        roomy = self._settings.max_concurrent_checks or is_threaded(request)
        with self._counting:
            free = self.taken < (self._places if roomy else 1)
            self.taken += free
        return free

    def leave_place(self) -> None:
        with self._counting:
            self.taken -= 1

    def ask(self, request: Variables, method: str) -> OriginResponse:
        """Only a dead page's body is read."""
        statuses, limit = self._settings.statuses, self._settings.max_bytes * (method == "GET")
        return self._ask_origin(
            asking_again(request, method), lambda status: limit if status in statuses else 0
        )
