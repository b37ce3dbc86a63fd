"""Lets a database server take one run of rows while the next is being parsed."""

import threading
from collections.abc import Callable

from ..support.background import spawn


class Behind:
    """Runs jobs on a thread, one at a time. A job's failure is raised by the next call."""

    def __init__(self) -> None:
        self._thread: threading.Thread | None = None
        self._failure: BaseException | None = None

    def start(self, job: Callable[[], object]) -> None:
        def run() -> None:
            try:
                job()
            except BaseException as error:
                self._failure = error

        self.finish()
        try:
            self._thread = spawn("write-the-listing", run)
        except RuntimeError:
            # A walk may go on while Python exits, and then no thread starts.
            job()

    def finish(self) -> None:
        self.wait()
        if self._failure:
            raise self._failure

    def wait(self) -> None:
        if self._thread:
            self._thread.join()
