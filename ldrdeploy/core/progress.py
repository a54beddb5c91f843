"""Progress of long activities, on standard error. Bars are drawn only on a terminal.

Activities that run side by side share one display. One that starts while its thread is in no other
is a stage, and a log can have a line for each of those in place of the bars.
"""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from operator import length_hint
from typing import TypeVar

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.text import Text

from ldrdeploy.core.tasks import checkpoint
from ldrdeploy.core.text import printable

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
_logs: list[set[str]] = []
"""For each open `logging_stages` block, the stages that it has printed."""


@contextmanager
def logging_stages() -> Iterator[None]:
    """Where standard error is not a terminal, print a line as each stage first starts."""
    _logs.append(set())
    try:
        yield
    finally:
        _logs.pop()


@contextmanager
def activity(description: str, total: int | None = None) -> Iterator[Callable[[], None]]:
    """Show a bar until the block ends, and give the function that moves it on by one."""
    with _lock:
        thread = threading.get_ident()
        is_stage = all(other.fields["thread"] != thread for other in _bars.tasks)
        task = _bars.add_task(printable(description), total=total, thread=thread)
        if console.is_terminal:
            _bars.start()
        elif is_stage and _logs and description not in _logs[-1]:
            _logs[-1].add(description)
            say(f"{description}...")
    try:
        yield lambda: _bars.advance(task)
    finally:
        with _lock:
            _bars.remove_task(task)
            if not _bars.tasks:
                _bars.live.stop()


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` under a bar that disappears when they run out."""
    with activity(description, total or length_hint(items) or None) as advance:
        for item in items:
            checkpoint()
            yield item
            advance()


def say(sentence: str, style: str = "dim") -> None:
    """Print a line that stays on the terminal, and that a log gets too."""
    console.print(Text(printable(sentence), style), soft_wrap=True)
