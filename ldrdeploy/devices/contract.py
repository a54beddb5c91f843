"""What benchmarks and gates ask of a device."""

import fcntl
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core import progress
from ldrdeploy.core.errors import DeviceError
from ldrdeploy.core.outputs import Outputs, Provenance, Runner
from ldrdeploy.core.tasks import pause
from ldrdeploy.records.devices import Condition, DeviceInfo, Placement
from ldrdeploy.targets import TARGETS, get_target
from ldrdeploy.targets.contract import Artifact, Description, System


class GlitchError(DeviceError):
    """A fault that may not happen again: a lost connection, a hang, garbled output."""


@dataclass(frozen=True)
class Access:
    """How to reach devices."""

    adb_server: str | None = None
    team_id: str | None = None
    ssh_config: Path | None = None
    ssh_python: str = "python3"
    wait: float = 600
    """Seconds to wait for a device that another job holds."""


class Session(Protocol):
    """One fresh process that has loaded an artifact. Times are nanoseconds, taken on the device."""

    engine: str
    instruction_set: str
    load_time: int

    def infer(self, rgb: NDArray[np.uint8]) -> tuple[Outputs, int]:
        """One frame's outputs, and how long they took."""

    def time(self, count: int, period: int = 0) -> list[int]:
        """Time `count` runs of the last frame, back to back or one every `period` nanoseconds."""

    def profile(self, count: int) -> list[tuple[str, list[int]]]:
        """Time each layer `count` times. The list is empty if the engine cannot do that."""

    def peak_memory(self) -> int | None:
        """How far the process's memory has grown at most, in bytes, since before the load."""


class _SessionRunner:
    reentrant = False

    def __init__(self, session: Session, provenance: Provenance) -> None:
        self._session, self.provenance, self.engine = session, provenance, session.engine

    def __call__(self, rgb: NDArray[np.uint8]) -> Outputs:
        return self._session.infer(rgb)[0]


class Device(ABC):
    info: DeviceInfo
    """It is set by `describe` and by `claim`."""
    systems: tuple[System, ...]
    """The operating systems whose artifacts it runs."""
    abi = ""
    """The ABI, if that is known without contacting the device."""
    accuracy_only = False
    """Whether it exists to check outputs, so that nobody expects it to give times."""
    can_pace = True
    """Whether runs can follow each other without a gap, or at a given period."""
    burst_seconds = 0.1
    """The length of one burst of runs. It keeps the clock speed from falling between requests."""

    def __init__(self, name: str, access: Access) -> None:
        self.name, self.access = name, access
        self.kind, _, self.address = name.partition(":")
        self.notes: list[str] = []
        """What the verdict should mention about this device. Each follows "On NAME, "."""

    @abstractmethod
    def describe(self) -> None:
        """Ask the device what it is, and set `info`."""

    @abstractmethod
    def claim(self) -> AbstractContextManager[None]:
        """Hold the device against other jobs, prepare it, and restore it afterwards."""

    @abstractmethod
    def start(self, artifact: Artifact, placement: Placement) -> AbstractContextManager[Session]:
        """Start a fresh process that has loaded `artifact`."""

    @property
    def targets(self) -> list[str]:
        """The targets that it may be able to run, as far as is known without contacting it."""
        return [name for name in TARGETS if self.runs(get_target(name).DESCRIPTION, self.abi)]

    def runs(self, target: Description, abi: str) -> bool:
        abis = [one for system in self.systems for one in target.platforms.get(system, ())]
        return abi in abis if abi else bool(abis)

    def placements(self, artifact: Artifact) -> list[Placement]:
        """The cores or compute units on which `artifact` can run here. The first one is gated."""
        target = artifact.description
        if not self.runs(target, self.info.abi):
            return []
        return [Placement(name=name) for name in target.compute_units] or [*self.info.clusters]

    @contextmanager
    def runner(self, artifact: Artifact, placement: Placement) -> Iterator[Runner]:
        """Start a fresh process whose outputs are wanted, and not its times."""
        with self.start(artifact, placement) as session:
            yield _SessionRunner(session, self.info.provenance)

    def condition(self) -> Condition:
        return Condition()

    def picks(self, artifact: Artifact) -> bool:
        """Whether an app on this device would run this variant of its target."""
        return True

    def check(self) -> None:  # noqa: B027
        """Raise InputError for any mistake that shows without contacting the device."""

    def shared_core(self, placement: Placement, turn: int) -> Placement:
        """Put two processes that are being compared on one core, since cores differ in load."""
        cpus = placement.cpus
        return placement.model_copy(update={"cpus": cpus and (cpus[turn % len(cpus)],)})

    def widened(self, placement: Placement) -> Placement:
        """Add further clusters to `placement` if it has fewer cores than threads."""
        cpus, names = placement.cpus, [placement.name]
        for cluster in self.info.clusters:
            if 0 < len(cpus) < placement.threads and not set(cluster.cpus) & set(cpus):
                cpus, names = cpus + cluster.cpus, [*names, cluster.name]
        return placement.model_copy(update={"cpus": cpus, "name": " + ".join(names)})

    def tell(self, clause: str) -> None:
        progress.say(f"{self.name}: {clause}.", "none")

    def wait_for(self, try_lock: Callable[[], bool]) -> None:
        deadline = time.monotonic() + self.access.wait
        if try_lock():
            return
        self.tell("another job is using it; waiting")
        while not try_lock():
            if time.monotonic() > deadline:
                waited = f"still after {self.access.wait:g} s; --wait allows longer"
                raise DeviceError(f"{self.name}: another job is using it, {waited}.")
            pause(0.1)

    @contextmanager
    def locked_on_host(self, name: str) -> Iterator[None]:
        # Any user can lock a folder, whoever made it.
        folder = Path(os.environ.get("LDRDEPLOY_LOCKS", "/tmp"), f"ldrdeploy-{name}.lock")
        with suppress(FileExistsError):
            folder.mkdir()
            folder.chmod(0o755)
        descriptor = os.open(folder, os.O_RDONLY)

        def try_lock() -> bool:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        try:
            self.wait_for(try_lock)
            yield
        finally:
            os.close(descriptor)
