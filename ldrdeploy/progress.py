"""Progress of long steps, on standard error. Bars are drawn only on a terminal.

Steps that run side by side share one display.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

Item = TypeVar("Item")

console = Console(stderr=True)

_lock = threading.Lock()
_bars = Progress(
    TextColumn("{task.description}", markup=False),
    BarColumn(),
    TaskProgressColumn(),
    TimeElapsedColumn(),
    console=console,
    transient=True,
    redirect_stdout=False,
)


@contextmanager
def step(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a bar until the block ends, and give the function that moves it on by one."""
    with _lock:
        task = _bars.add_task(description, total=total)
        if console.is_terminal:
            _bars.start()
    try:
        yield lambda: _bars.advance(task)
    finally:
        with _lock:
            _bars.remove_task(task)
            if not _bars.tasks:
                _bars.live.stop()


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` under a bar that disappears when they run out."""
    with step(description, total or length_hint(items) or None) as advance:
        for item in items:
            yield item
            advance()


def say(sentence: str, style: str = "dim") -> None:
    """A line that stays, also in a log."""
    console.print(sentence, style=style, markup=False, highlight=False, emoji=False, soft_wrap=True)
