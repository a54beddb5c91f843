"""What adb and ssh devices share: a store of pushed files, and a lock that any host respects."""

import hashlib
import shlex
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.devices import programs
from ldrdeploy.devices.contract import Access, GlitchError
from ldrdeploy.devices.protocol import Operation
from ldrdeploy.devices.shell import ShellDevice

KEPT_FILES = 12
"""How many pushed files stay on a device, so that the next job need not push them again."""


class RemoteDevice(ShellDevice):
    store_word: str
    lock_word: str
    """The folders for pushed files and for the lock, as the device's shell should expand them."""

    def __init__(self, name: str, access: Access) -> None:
        super().__init__(name, access)
        self._store = ""
        self._placed: dict[Path, str] = {}

    @contextmanager
    def claim(self) -> Iterator[None]:
        self.describe()
        if self.info.abi not in programs.TRIPLES:
            raise DeviceError(f"{self.name}: its ABI is {self.info.abi}, which no artifact has.")
        folders = f'umask 077 && mkdir -p -m 755 "{self.lock_word}" && mkdir -p "{self.store_word}"'
        found = self.run(f'{folders} && echo "{self.store_word}" && echo "{self.lock_word}"')
        self._store, lock = found.splitlines()
        self._placed = {}
        # The lock lasts as long as this process, which ends with the connection.
        with self.converse([*self.launcher(), lock]) as holder:
            self.wait_for(lambda: any(holder.ask(Operation.LOCK, 8)))
            yield
            with suppress(DeviceError):
                older = f"ls -t | tail -n +{KEPT_FILES + 1}"
                self.run(f"cd {shlex.quote(self._store)} && rm -f *.part $({older})")

    def place(self, file: Path) -> str:
        if file not in self._placed:
            content = file.read_bytes()
            # Android 7 has no sha256sum, and this hash only has to notice accidents.
            digest = hashlib.sha1(content, usedforsecurity=False).hexdigest()
            path = f"{self._store}/{digest}{file.suffix}"
            quoted = shlex.quote(path)
            if digest not in self.run(f"touch -c {quoted}; (sha1sum <{quoted}) 2>/dev/null; true"):
                self._push(content, digest, quoted)
            self._placed[file] = path
        return self._placed[file]

    def _push(self, content: bytes, digest: str, quoted: str) -> None:
        part = f"{quoted}.$$.part"
        keep = f"chmod 700 {part} && mv -f {part} {quoted} && echo stored"
        script = (
            f"if cat >{part}; then case $(sha1sum <{part}) in {digest}*) {keep};; esac; "
            f"rm -f {part}; else cat >/dev/null; rm -f {part}; false; fi"
        )
        if "stored" not in self.run(script, content):
            raise GlitchError(f"{self.name}: a file arrived damaged.")
