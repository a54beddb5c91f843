"""This host. It times the artifacts that are native to it, and scores all of them."""

import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ldrdeploy.core.outputs import Runner
from ldrdeploy.devices import probe
from ldrdeploy.devices.contract import Access
from ldrdeploy.devices.shell import ShellDevice
from ldrdeploy.records.devices import Placement
from ldrdeploy.targets.contract import Artifact


class LocalDevice(ShellDevice):
    python = sys.executable
    burst_seconds = 0.005

    def __init__(self, name: str, access: Access) -> None:
        super().__init__(name, access)
        self.systems = ("macos",) if sys.platform == "darwin" else ("linux",)
        self.abi = probe.abi_of(platform.machine())

    def describe(self) -> None:
        super().describe()
        self.info = self.info.model_copy(update={"provenance": "host"})

    @contextmanager
    def claim(self) -> Iterator[None]:
        with self.locked_on_host("local"):
            self.describe()
            yield

    @contextmanager
    def runner(self, artifact: Artifact, placement: Placement | None) -> Iterator[Runner]:
        """Without a placement the artifact is loaded into this process, which needs no claim.

        That works for every target, since each simulates what this host cannot run.
        """
        if placement is None:
            yield artifact.load()
            return
        with super().runner(artifact, placement) as runner:
            yield runner
