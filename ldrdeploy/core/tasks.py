"""Threads that stop when the work that started them fails or is interrupted.

Only the main thread sees Ctrl-C, and Python cannot stop a thread from outside. So long loops call
`checkpoint`, which raises in every job of a pool that is being left.
"""

import contextvars
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Literal, TypeVar

Result = TypeVar("Result")

POLL_SECONDS = 0.1
"""How long code may wait for something else between two checkpoints."""

_cancellations = contextvars.ContextVar[tuple[threading.Event, ...]]("cancellations", default=())
"""The events of the pool that runs this job, and of every pool above that one."""


class Cancelled(BaseException):
    """Ends a job whose result nobody waits for. No handler of errors should catch it."""


def checkpoint() -> None:
    if any(event.is_set() for event in _cancellations.get()):
        raise Cancelled


def pause(seconds: float) -> None:
    """Sleep, unless the job is cancelled meanwhile."""
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        checkpoint()
        time.sleep(min(left, POLL_SECONDS))
    checkpoint()


class Tasks(ThreadPoolExecutor):
    """A pool for a `with` block. If the block raises, its jobs are cancelled and waited for."""

    def __init__(self, workers: int | None = None) -> None:
        super().__init__(workers)
        self._cancelled = threading.Event()

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        context = contextvars.copy_context()
        context.run(_cancellations.set, (*_cancellations.get(), self._cancelled))
        return super().submit(context.run, fn, *args, **kwargs)

    def cancel(self) -> None:
        """Drop the jobs that have not started, and stop the others at their next checkpoint."""
        self._cancelled.set()
        self.shutdown(wait=False, cancel_futures=True)

    def __exit__(self, kind: object, *_: object) -> Literal[False]:
        if kind:
            self.cancel()
        try:
            self.shutdown()
        finally:  # Ctrl-C may also come while the pool is waiting for its jobs.
            self.cancel()
            self.shutdown()
        return False
