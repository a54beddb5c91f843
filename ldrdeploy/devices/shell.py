"""What all devices with a POSIX shell share: this host, Android phones and ssh hosts."""

import json
import shlex
import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.devices import probe, programs, protocol
from ldrdeploy.devices.channel import Channel
from ldrdeploy.devices.contract import Artifact, Device, GlitchError, Session
from ldrdeploy.devices.protocol import Conversation, RunnerSession, last_words
from ldrdeploy.records.devices import Condition, Placement

LIBRARY_ENGINE = "TVM kernels"
_BEGIN, _END = "ldrdeploy-begin", "ldrdeploy-end"
_SLOWEST_BYTES_A_SECOND = 50_000


class ShellDevice(Device):
    python = "python3"

    @abstractmethod
    def spawn(self, script: str) -> Channel:
        """Start one line of `sh`."""

    def place(self, file: Path) -> str:
        """A path on the device that holds the content of `file`."""
        return str(file.absolute())

    def run(self, script: str, stdin: bytes = b"") -> str:
        """What `script` prints, without what a login script does."""
        seconds = protocol.PATIENCE_SECONDS + len(stdin) / _SLOWEST_BYTES_A_SECOND
        deadline = time.monotonic() + seconds
        with self.spawn(f"echo {_BEGIN}; {{ {script}; }} && echo {_END}") as channel:
            try:
                channel.write(stdin, deadline)
                channel.end_input()
                output = b"".join(iter(lambda: channel.read(deadline), b"")).decode(
                    errors="replace"
                )
            except TimeoutError:
                raise GlitchError(f"{self.name}: no answer came in {seconds:.0f} s.") from None
            status, errors = channel.outcome()
        if status is None:
            raise GlitchError(f"{self.name}: there is no connection{last_words(errors)}.")
        if status:
            raise DeviceError(f"{self.name}: a command failed{last_words(errors)}.")
        if _BEGIN not in output or _END not in output:
            raise GlitchError(f"{self.name}: a command's output was cut off or junk.")
        return output.partition(f"{_BEGIN}\n")[2].partition(_END)[0]

    def describe(self) -> None:
        self.info = probe.read_info(self.run(probe.INFO_SCRIPT))

    def condition(self) -> Condition:
        return probe.read_condition(self.run(probe.CONDITION_SCRIPT))

    def placements(self, artifact: Artifact) -> list[Placement]:
        return list(self.info.clusters) if artifact.target in self.targets else []

    @contextmanager
    def start(self, artifact: Artifact, placement: Placement) -> Iterator[Session]:
        if artifact.target == "openvino":
            files = [self.place(artifact.folder / f"model.{end}") for end in ("xml", "bin")]
            engine, command = "OpenVINO", self.worker("openvino", artifact, files)
        else:
            engine, command = LIBRARY_ENGINE, self._runner(artifact, placement)
        with self.converse(command, artifact.role) as conversation:
            yield RunnerSession(conversation, engine, artifact.size, artifact.outputs, placement)

    @contextmanager
    def converse(self, command: Sequence[str], role: str = "model") -> Iterator[Conversation]:
        # A core dump would hold a frame. The shell stays, to turn a signal into a status.
        with self.spawn(f"ulimit -c 0; {shlex.join(command)}; exit $?") as channel:
            yield Conversation(channel, self.name, role)

    def worker(self, engine: str, artifact: Artifact, arguments: Sequence[str]) -> list[str]:
        model = json.dumps([artifact.size, list(artifact.outputs)])
        return [self.python, self.place(programs.WORKER), engine, model, *arguments]

    def launcher(self) -> list[str]:
        """The command that starts the runner."""
        return [self.place(programs.runner(self.info.abi))]

    def _runner(self, artifact: Artifact, placement: Placement) -> list[str]:
        library = programs.library_path(artifact, self.info.abi)
        if not library.is_file():
            raise DeviceError(
                f"{self.name}: its ABI is {self.info.abi}, "
                f"for which the {artifact.role}'s {artifact.target} artifact has no library."
            )
        prefix = artifact.packaging.name.lower()
        return [*self.launcher(), self.place(library), prefix, placement.instruction_set]
