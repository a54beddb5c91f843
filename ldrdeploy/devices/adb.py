"""An Android device, through an adb server on this host or another."""

import re
import socket
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from adbutils import AdbClient, AdbConnection, AdbError, adb_path
from adbutils.errors import AdbConnectionError

from ldrdeploy.core.errors import DeviceError, InputError
from ldrdeploy.devices import protocol
from ldrdeploy.devices.channel import EXIT_SECONDS, Channel
from ldrdeploy.devices.contract import Access, GlitchError
from ldrdeploy.devices.remote import RemoteDevice
from ldrdeploy.records.devices import Placement

_STDIN, _STDOUT, _STDERR, _EXIT, _END_OF_STDIN = range(5)
_PACKET = struct.Struct("<BI")
_FIXED = "cmd power set-fixed-performance-mode-enabled"
_HOLD_FIXED = (
    f"trap '' HUP PIPE; if {_FIXED} true >/dev/null 2>&1; "
    f"then echo on; cat >/dev/null; {_FIXED} false; fi"
)
"""The phone leaves fixed-performance mode when this script's input ends, even if unplugged."""
_NO_PROGRAM = (
    "no adb server is running, and there is no adb to start one; install Android's platform "
    "tools (on a Mac: brew install android-platform-tools), or name a server with --adb-server"
)
"""adbutils has no wheel for some hosts, such as Apple silicon, and then brings no adb."""
_REMEDIES = {
    "unauthorized": "it is unauthorised; unlock it and accept the USB debugging prompt",
    "offline": "it is offline; plug it in again",
    "no permissions": "this user may not open it; see Android's udev rules",
    _NO_PROGRAM: _NO_PROGRAM,
    "not found": "it is not connected, or was unplugged; see `ldrdeploy devices`",
}


class AdbDevice(RemoteDevice):
    systems = ("android",)
    store_word = "/data/local/tmp/ldrdeploy"
    lock_word = "/data/local/tmp/ldrdeploy.lock"

    def __init__(self, name: str, access: Access) -> None:
        super().__init__(name, access)
        self._server = Server(access)

    def spawn(self, script: str) -> Channel:
        try:
            connection = self._server.device(self.address).open_transport(
                timeout=protocol.PATIENCE_SECONDS
            )
            try:
                connection.send_command(f"shell,v2,raw:{script}")
                connection.check_okay()
            except BaseException:
                connection.close()
                raise
        except (AdbError, OSError) as error:
            state = next((state for state in _REMEDIES if state in str(error)), None)
            cause = _REMEDIES[state] if state else f"adb says: {error}"
            lasting = state in ("unauthorized", "no permissions", _NO_PROGRAM)
            raise (DeviceError if lasting else GlitchError)(f"{self.name}: {cause}.") from None
        return _ShellChannel(connection.conn)

    @contextmanager
    def claim(self) -> Iterator[None]:
        with super().claim(), self.spawn(_HOLD_FIXED) as holder:
            fixed = False
            try:
                with suppress(TimeoutError):
                    fixed = holder.read(time.monotonic() + protocol.PATIENCE_SECONDS) == b"on\n"
                self.info = self.info.model_copy(update={"fixed_performance": fixed})
                if not fixed:
                    self.notes.append("fixed-performance mode was refused, so clock speeds vary")
                yield
            finally:
                holder.end_input()
                holder.outcome()

    def shared_core(self, placement: Placement, turn: int) -> Placement:
        """Android may switch single cores off at any time, so a process gets its whole cluster."""
        return placement


class Server(AdbClient):
    """adbutils runs `adb start-server` after any failure to connect, which can replace a server
    that is only slow. This starts one only on this host, and only where none is listening."""

    def __init__(self, access: Access) -> None:
        found = re.fullmatch(r"(?:tcp:)?([\w.-]*)(?::(\d{1,5}))?", access.adb_server or "")
        if not found or int(found[2] or 0) > 65535:
            raise InputError(f"--adb-server {access.adb_server} is not HOST or HOST:PORT.")
        super().__init__(found[1], int(found[2] or 0), protocol.PATIENCE_SECONDS)
        self._may_start = not access.adb_server and self.host == "127.0.0.1"

    def make_connection(self, timeout: float | None = None) -> AdbConnection:
        try:
            connection: AdbConnection = _PlainConnection(self.host, self.port)
        except AdbConnectionError as error:
            if not self._may_start:
                where = f"{self.host}:{self.port}"
                raise AdbError(f"no adb server answers at {where}") from error
            try:
                adb_path()
            except AdbError:
                raise AdbError(_NO_PROGRAM) from None
            connection = AdbConnection(self.host, self.port)
        connection.conn.settimeout(timeout or protocol.PATIENCE_SECONDS)
        connection.conn.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return connection


class _PlainConnection(AdbConnection):
    def _safe_connect(self) -> socket.socket:
        return self._create_socket()


class _ShellChannel(Channel):
    """Version 2 of adb's shell protocol. adbutils can read it, but cannot write to it."""

    def __init__(self, connection: socket.socket) -> None:
        super().__init__(connection)
        self._packets, self._errors = b"", b""
        self._status: int | None = None

    def write(self, data: bytes, deadline: float) -> None:
        if data:
            super().write(_PACKET.pack(_STDIN, len(data)) + data, deadline)

    def end_input(self) -> None:
        with suppress(OSError):
            self.connection.sendall(_PACKET.pack(_END_OF_STDIN, 0))

    def read(self, deadline: float) -> bytes:
        while self._status is None and (header := self._take(_PACKET.size, deadline)):
            kind, length = _PACKET.unpack(header)
            data = self._take(length, deadline)
            if kind == _STDOUT and data:
                return data
            if kind == _STDERR:
                self._errors += data
            if kind == _EXIT and data:
                self._status = data[0]
        return b""

    def outcome(self) -> tuple[int | None, str]:
        deadline = time.monotonic() + EXIT_SECONDS
        with suppress(TimeoutError):
            while self.read(deadline):
                pass
        lost = "it was unplugged, or went offline" if self._status is None else ""
        return self._status, lost or self._errors.decode(errors="replace")

    def _take(self, count: int, deadline: float) -> bytes:
        while len(self._packets) < count:
            if not (more := super().read(deadline)):
                return b""
            self._packets += more
        taken, self._packets = self._packets[:count], self._packets[count:]
        return taken
