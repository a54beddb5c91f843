"""The standard streams of a process on a device, with deadlines."""

import logging
import os
import signal
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Self, TypeVar

from ldrdeploy.core.tasks import POLL_SECONDS, checkpoint

_log = logging.getLogger(__name__)

Result = TypeVar("Result")

EXIT_SECONDS = 2.0
"""How long a process gets to exit once its output has ended."""


class Channel:
    """Raises TimeoutError after a deadline. If the process has died, its output simply ends."""

    def __init__(self, connection: socket.socket) -> None:
        self.connection = connection
        connection.settimeout(POLL_SECONDS)

    def write(self, data: bytes, deadline: float) -> None:
        rest = memoryview(data)
        with suppress(ConnectionError):
            while rest:
                rest = rest[self._wait(self.connection.send, rest, deadline) :]

    def read(self, deadline: float) -> bytes:
        """The next part of standard output, or no bytes once that has ended."""
        try:
            return self._wait(self.connection.recv, 1 << 18, deadline)
        except ConnectionError:
            return b""

    def end_input(self) -> None:
        with suppress(OSError):
            self.connection.shutdown(socket.SHUT_WR)

    def outcome(self) -> tuple[int | None, str]:
        """After the output has ended: the exit status (None if contact was lost) and stderr."""
        raise NotImplementedError

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @staticmethod
    def _wait(call: Callable[..., Result], argument: object, deadline: float) -> Result:
        while True:
            checkpoint()
            if time.monotonic() > deadline:
                raise TimeoutError
            with suppress(TimeoutError):
                return call(argument)


class ProcessChannel(Channel):
    """A process on this host. It has its own session, so Ctrl-C reaches us and not the process."""

    def __init__(self, command: Sequence[str], lost_status: int | None = None) -> None:
        _log.debug("Starting %s", command)
        self._lost_status = lost_status
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        ours, theirs = socket.socketpair()
        with theirs:
            end = theirs.fileno()
            self._process = subprocess.Popen(
                command, stdin=end, stdout=end, stderr=self._errors, start_new_session=True
            )
        super().__init__(ours)

    def outcome(self) -> tuple[int | None, str]:
        status = None
        with suppress(subprocess.TimeoutExpired):
            status = self._process.wait(EXIT_SECONDS)
        self._errors.seek(0)
        errors = self._errors.read().decode(errors="replace")
        return None if status == self._lost_status else status, errors

    def close(self) -> None:
        super().close()
        if self._process.poll() is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()
        self._errors.close()
