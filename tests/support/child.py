"""Runs a test's function in another process, which the test can talk to and kill."""

import multiprocessing
import traceback

_processes = multiprocessing.get_context("forkserver")
_processes.set_forkserver_preload(
    [
        *("negative_cache_wsgi.middleware", "psycopg", "pytest", "hypothesis", "werkzeug.test"),
        *("sqlalchemy.dialects.sqlite", "sqlalchemy.dialects.postgresql", "django.test"),
    ]
)
_PATIENCE_S = 60


def _run(work, pipe, arguments):
    try:
        pipe.send(work(pipe, *arguments))
    except BaseException:  # as pytest.raises fails with one
        pipe.send(ChildProcessError(traceback.format_exc()))


class Child:
    """Calls `work(pipe, *arguments)`. The last thing to `receive` is its result."""

    def __init__(self, work, *arguments):
        self._pipe, far_end = _processes.Pipe()
        self._process = _processes.Process(target=_run, args=(work, far_end, arguments))
        self._process.start()
        far_end.close()

    def send(self, message=None):
        self._pipe.send(message)

    def receive(self):
        assert self._pipe.poll(_PATIENCE_S), f"the child said nothing for {_PATIENCE_S} s"
        message = self._pipe.recv()
        if isinstance(message, ChildProcessError):
            raise message
        return message

    def kill(self):
        self._process.kill()
        self._process.join()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.kill()
        self._pipe.close()


def in_child(work, *arguments):
    with Child(work, *arguments) as child:
        return child.receive()
