"""A Linux board or x86 host, through the user's own ssh, with its settings and host-key checks."""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from ldrdeploy.core.errors import DeviceError, InputError
from ldrdeploy.devices.channel import Channel, ProcessChannel
from ldrdeploy.devices.contract import Access, GlitchError
from ldrdeploy.devices.remote import RemoteDevice

_SSH_FAILED = 255
_UNATTENDED = ("BatchMode=yes", "ConnectTimeout=15", "ServerAliveInterval=5")


class SshDevice(RemoteDevice):
    systems = ("linux",)
    store_word = "${XDG_CACHE_HOME:-$HOME/.cache}/ldrdeploy/device"
    lock_word = "${LDRDEPLOY_LOCKS:-/tmp}/ldrdeploy-local.lock"
    """This is the same lock that a `local` job on that host would take."""

    def __init__(self, name: str, access: Access) -> None:
        super().__init__(name, access)
        host = self.address.removeprefix("//")
        if not re.fullmatch(r"[\w\[][\w.@:%+\[\]-]*", host):
            raise InputError(f"{name!r} names no host; write ssh:HOST or ssh:USER@HOST:PORT.")
        self._destination = f"ssh://{host}" if re.fullmatch(r"([^:]+|.*\]):\d+", host) else host
        self._sharing: tuple[str, ...] = ()
        self.python = access.ssh_python

    def spawn(self, script: str) -> Channel:
        # The login shell may be of any kind.
        return ProcessChannel([*self._ssh(), shlex.join(["sh", "-c", script])], _SSH_FAILED)

    def describe(self) -> None:
        if not shutil.which("ssh"):
            raise DeviceError(f"{self.name}: this host has no ssh.")
        try:
            super().describe()
        except GlitchError as error:
            if not re.search("Host key verification|Permission denied", str(error)):
                raise
            hint = f"`ssh {self._destination}` has to work without asking anything."
            raise DeviceError(f"{error} {hint}") from None
        if "Linux" not in self.info.os:
            raise DeviceError(f"{self.name}: it runs {self.info.os}, and ssh: is for Linux.")

    @contextmanager
    def claim(self) -> Iterator[None]:
        # One connection carries every process. A socket's path has to be short.
        with tempfile.TemporaryDirectory(prefix="ldrdeploy-", dir="/tmp") as folder:
            self._sharing = ("ControlMaster=auto", f"ControlPath={folder}/s", "ControlPersist=30")
            try:
                with super().claim():
                    yield
            finally:
                if shutil.which("ssh"):
                    subprocess.run(self._ssh("-O", "exit"), capture_output=True)
                self._sharing = ()

    def _ssh(self, *flags: str) -> list[str]:
        config = ["-F", str(self.access.ssh_config)] if self.access.ssh_config else []
        options = [f"-o{option}" for option in (*_UNATTENDED, *self._sharing)]
        return ["ssh", "-T", *config, *options, *flags, "--", self._destination]
