"""Standard output and error that cannot change a command's exit status.

A character that the stream's encoding lacks is written as an escape. Once the reader of a pipe has
left, as `head` does, the rest of the output is dropped and the command still reaches its verdict.
"""

import io
import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TextIO

import click

from ldrdeploy.core.text import printable


class _Stream(io.FileIO):
    lost = False
    """Whether a write has failed, after which nothing more is tried."""

    def write(self, data: Any) -> int:
        try:
            if not self.lost:
                return super().write(data)
        except OSError as error:
            self.lost = True
            # A result that did not reach its file, as on a full disk, has to be reported.
            if self.fileno() == 1 and not isinstance(error, BrokenPipeError):
                raise OSError(error.errno, error.strerror, "standard output") from None
        return len(data)


def protect() -> None:
    """Replace this process's streams. Python has None for one that was closed at the start."""
    sys.stdout = sys.stdout and _protected(sys.stdout)
    sys.stderr = sys.stderr and _protected(sys.stderr)


def reader_has_left() -> bool:
    stream = getattr(getattr(sys.stdout, "buffer", None), "raw", None)
    return isinstance(stream, _Stream) and stream.lost


def print_error(message: str) -> None:
    """Print on standard error. Of control characters, only the ends of lines are kept."""
    click.echo("\n".join(map(printable, message.rstrip("\n").split("\n"))), err=True)


class _Log(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        line = f"{record.relativeCreated / 1000:7.2f} s  {record.name}: {record.getMessage()}"
        print_error(printable(line))


@contextmanager
def debug_log() -> Iterator[None]:
    """Print everything that ldrdeploy logs on standard error, until the block ends."""
    logger, handler = logging.getLogger("ldrdeploy"), _Log()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


def _protected(stream: TextIO) -> TextIO:
    stream.flush()
    buffer = io.BufferedWriter(_Stream(stream.fileno(), "w", closefd=False))
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)
