"""What is stored of a device."""

from pydantic import BaseModel

from ldrdeploy.core.outputs import Provenance


class Placement(BaseModel, frozen=True):
    """Where and how an artifact runs on a device."""

    name: str
    """A cluster of cores, or Core ML's compute units."""
    cpus: tuple[int, ...] = ()
    """The cores to pin the process to. If there are none, the system chooses."""
    threads: int = 1
    instruction_set: str = ""
    """The instruction set to force. If it is empty the library chooses, as it does in an app."""


class DeviceInfo(BaseModel, frozen=True):
    model: str
    soc: str
    os: str
    abi: str
    features: tuple[str, ...] = ()
    """The CPU's extensions that matter to INT8 inference."""
    clusters: tuple[Placement, ...] = ()
    """The groups of equal cores, with the fastest first."""
    provenance: Provenance = "device"
    fixed_performance: bool = False


class Condition(BaseModel, frozen=True):
    thermal: str = "unknown"
    """How far heat is throttling the device, in the system's own word, or "none"."""
    celsius: float | None = None
    battery: int | None = None
    """The battery's charge, in percent."""

    @property
    def throttled(self) -> bool:
        return self.thermal not in ("none", "unknown")
