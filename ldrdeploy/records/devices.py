"""What is stored of a device."""

from pydantic import BaseModel

from ldrdeploy.core.outputs import Provenance


class Placement(BaseModel, frozen=True):
    """Where and how an artifact runs on a device."""

    name: str
    """A cluster of cores, or Core ML's compute units."""
    cpus: tuple[int, ...] = ()
    """The cores to pin to; none where the system chooses."""
    threads: int = 1
    instruction_set: str = ""
    """The one to force; empty lets the library choose, as it does in an app."""


class DeviceInfo(BaseModel, frozen=True):
    model: str
    soc: str
    os: str
    abi: str
    features: tuple[str, ...] = ()
    """The CPU's extensions that matter to INT8 inference."""
    clusters: tuple[Placement, ...] = ()
    """The fastest first."""
    provenance: Provenance = "device"
    fixed_performance: bool = False


class Condition(BaseModel, frozen=True):
    thermal: str = "unknown"
    """"none", or the system's word for how far it throttles."""
    celsius: float | None = None
    battery: int | None = None
    """Percent."""

    @property
    def throttled(self) -> bool:
        return self.thermal not in ("none", "unknown")
