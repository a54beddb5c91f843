"""What all devices with a POSIX shell share: this host, Android phones and ssh hosts."""

import json
import shlex
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.devices import probe, programs, protocol
from ldrdeploy.devices.channel import Channel, ProcessChannel
from ldrdeploy.devices.contract import Device, GlitchError, Session
from ldrdeploy.devices.protocol import Conversation, RunnerSession, last_words
from ldrdeploy.records.devices import Condition, Placement
from ldrdeploy.targets.contract import Artifact, Script

_BEGIN, _END = "ldrdeploy-begin", "ldrdeploy-end"
_SLOWEST_BYTES_A_SECOND = 50_000


class ShellDevice(Device):
    python = "python3"

    def spawn(self, script: str) -> Channel:
        """Start one line of `sh`, by default on this host."""
        return ProcessChannel(["/bin/sh", "-c", script])

    def place(self, file: Path) -> str:
        """A path on the device that holds the content of `file`."""
        return str(file.absolute())

    def run(self, script: str, stdin: bytes = b"") -> str:
        """Run `script` and return what it prints. What a login script prints is left out."""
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

    @contextmanager
    def start(self, artifact: Artifact, placement: Placement) -> Iterator[Session]:
        with self.converse(self.command(artifact, placement), artifact.role) as conversation:
            engine = artifact.description.engine
            yield RunnerSession(conversation, engine, artifact.size, artifact.outputs, placement)

    @contextmanager
    def converse(self, command: Sequence[str], role: str = "model") -> Iterator[Conversation]:
        # A core dump would hold a frame. The shell stays, to turn a signal into a status.
        with self.spawn(f"ulimit -c 0; {shlex.join(command)}; exit $?") as channel:
            yield Conversation(channel, self.name, role)

    def launcher(self) -> list[str]:
        """The command that starts the runner."""
        return [self.place(programs.runner(self.info.abi))]

    def command(self, artifact: Artifact, placement: Placement) -> list[str]:
        """The command that runs `artifact` here, once the files that it needs are in place."""
        launch = artifact.launch(self.info.abi)
        if isinstance(launch, Script):
            worker, script, *files = map(self.place, (programs.WORKER, launch.file, *launch.inputs))
            model = json.dumps([artifact.size, list(artifact.outputs)])
            return [self.python, worker, script, model, placement.name, *files]
        if not launch.path.is_file():
            raise DeviceError(
                f"{self.name}: its ABI is {self.info.abi}, "
                f"for which the {artifact.role}'s {artifact.target} artifact has no library."
            )
        prefix = artifact.packaging.name.lower()
        return [*self.launcher(), self.place(launch.path), prefix, placement.instruction_set]
