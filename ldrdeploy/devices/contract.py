"""What benchmarks and gates ask of a device."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.devices.records import Condition, DeviceInfo, Placement
from ldrdeploy.errors import DeviceError
from ldrdeploy.targets.contract import Outputs, Packaging

Shapes = Mapping[str, tuple[int, ...]]
"""Of the outputs, in order: {"corners": (8,), "scores": (n,)} or {"mask": (height, width)}."""

COMPUTE_UNITS = tuple(
    Placement(name=name) for name in ("ALL", "CPU_AND_NE", "CPU_AND_GPU", "CPU_ONLY")
)
"""Core ML's, starting with those that the Swift package asks for."""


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


@dataclass(frozen=True)
class Artifact:
    target: str
    variant: str
    folder: Path
    packaging: Packaging
    size: tuple[int, int]
    """The input's width and height."""
    outputs: Shapes

    @property
    def subject(self) -> str:
        return f"{self.target}/{self.variant}"


class Session(Protocol):
    """One fresh process that has loaded an artifact. Times are nanoseconds, taken on the device."""

    engine: str
    instruction_set: str
    load_time: int
    can_pace: bool
    """Whether runs follow each other at the device's own speed, or at a given period."""

    def infer(self, rgb: NDArray[np.uint8]) -> tuple[Outputs, int]:
        """One frame's outputs, and how long they took."""

    def time(self, count: int, period: int = 0) -> list[int]:
        """Run the last frame `count` times, back to back or one every `period`."""

    def profile(self, count: int) -> list[tuple[str, list[int]]]:
        """`count` times for each layer; nothing where the engine does not tell."""

    def peak_memory(self) -> int | None:
        """The most bytes that the process has grown by since before it loaded the artifact."""


class Device(ABC):
    info: DeviceInfo
    """Known once the device is claimed."""

    def __init__(self, name: str, access: Access) -> None:
        self.name, self.access = name, access
        self.kind, _, self.address = name.partition(":")

    @property
    @abstractmethod
    def targets(self) -> tuple[str, ...]:
        """Those that a device of this kind may run."""

    @abstractmethod
    def claim(self) -> AbstractContextManager[None]:
        """Hold the device against other jobs, prepare it, and restore it afterwards."""

    @abstractmethod
    def placements(self, artifact: Artifact) -> list[Placement]:
        """Where `artifact` can run, the one that gates first; none if it is not for this device."""

    @abstractmethod
    def start(self, artifact: Artifact, placement: Placement) -> AbstractContextManager[Session]:
        """A fresh process."""

    def condition(self) -> Condition:
        return Condition()
