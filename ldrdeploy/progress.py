"""Progress bars for long steps, drawn on standard error when that is a terminal."""

from collections.abc import Iterable, Iterator
from typing import TypeVar

from rich.console import Console
from rich.progress import track as _track

Item = TypeVar("Item")

console = Console(stderr=True)


def track(items: Iterable[Item], description: str, total: int | None = None) -> Iterator[Item]:
    """Yield `items` under a bar that disappears when they run out."""
    hidden = not console.is_terminal
    yield from _track(items, description, total, console=console, transient=True, disable=hidden)
