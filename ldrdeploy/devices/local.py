"""This host: the `linux` library on Linux, Core ML on a Mac, and OpenVINO on x86-64."""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ldrdeploy.devices.channel import Channel, ProcessChannel
from ldrdeploy.devices.contract import COMPUTE_UNITS, Artifact, Session
from ldrdeploy.devices.protocol import RunnerSession
from ldrdeploy.devices.shell import ShellDevice
from ldrdeploy.records.devices import Placement


def host_targets() -> tuple[str, ...]:
    """An ARM processor only simulates the OpenVINO IR, which says nothing of its speed on x86."""
    own = "ios" if sys.platform == "darwin" else "linux"
    return (own, "openvino") if platform.machine() == "x86_64" else (own,)


class LocalDevice(ShellDevice):
    python = sys.executable
    burst_seconds = 0.005
    targets = host_targets()

    def spawn(self, script: str) -> Channel:
        return ProcessChannel(["/bin/sh", "-c", script])

    def describe(self) -> None:
        super().describe()
        self.info = self.info.model_copy(update={"provenance": "host"})

    @contextmanager
    def claim(self) -> Iterator[None]:
        with self.locked_on_host("local"):
            self.describe()
            yield

    def placements(self, artifact: Artifact) -> list[Placement]:
        if artifact.target == "ios" and "ios" in self.targets:
            return list(COMPUTE_UNITS)
        return super().placements(artifact)

    @contextmanager
    def start(self, artifact: Artifact, placement: Placement) -> Iterator[Session]:
        if artifact.target != "ios":
            with super().start(artifact, placement) as session:
                yield session
            return
        from ldrdeploy.targets.ios import package_path

        package = package_path(artifact.folder, artifact.packaging, artifact.variant)
        command = self.worker("coreml", artifact, [self.place(package), placement.name])
        with self.converse(command, artifact.role) as conversation:
            yield RunnerSession(conversation, "Core ML", artifact.size, artifact.outputs, placement)
