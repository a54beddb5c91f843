"""What the rest of ldrdeploy asks of a target. A target is a module that fits `Target`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.outputs import Runner, Shapes
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.subject import Entry, Subject
from ldrdeploy.graph import Graph
from ldrdeploy.targets import get_target

if TYPE_CHECKING:
    from ldrdeploy.core.cache import Cache

System = Literal["linux", "android", "macos", "ios"]


@dataclass(frozen=True)
class Description:
    engine: str
    """What runs the artifact, as reports name it."""
    platforms: Mapping[System, tuple[str, ...]]
    """The systems that run it natively, each with its ABIs. Only these can time it."""
    packages: tuple[str, ...] = ()
    """The Python packages that build or run it, whose versions a release records."""
    entries: tuple[Entry, ...] = ("model",)
    """Its entry points, each of which is gated. For "camera", `load` gives a `CameraRunner`."""
    own_kernels: bool = False
    """Whether it ships libraries of our kernels, which have instruction sets and run under QEMU."""
    compute_units: tuple[str, ...] = ()
    """The processors that its engine can be told to use, with the shipped choice first. Without
    any, it is timed on each cluster of CPU cores."""
    speed_rank: int = 9
    """`ldrdeploy.load` runs the artifact with the lowest rank."""
    build_seconds: int = 1
    """Roughly. The slowest builds are started first."""


class Library(NamedTuple):
    """A device starts this artifact by mapping a shared library; see targets/runner/runner.c."""

    path: Path


class Script(NamedTuple):
    """A device starts this artifact in Python; see devices/worker.py for what `file` must hold."""

    file: Path
    inputs: tuple[Path, ...]
    """The artifact's files, which the script's `Runner` is given."""


class BuildAids(NamedTuple):
    """What may help a build or its user, and never changes the built files."""

    cache: "Cache | None" = None
    keep: Path | None = None
    """A folder in which to leave the compiler's intermediate files."""


NO_AIDS = BuildAids()


class Target(Protocol):
    DESCRIPTION: Description

    def variants(self, packaging: Packaging) -> Mapping[str, Constraints]:
        """The models that the artifact holds, by name; "int8" where there is only one."""

    def unsupported(self, graph: Graph) -> list[str]:
        """A sentence for each node of a float graph that this target cannot compile."""

    def build(
        self,
        graphs: Mapping[str, Graph],
        packaging: Packaging,
        folder: Path,
        resize: str = "bilinear",
        aids: BuildAids = NO_AIDS,
    ) -> None:
        """Write the artifact into the empty `folder`, from one graph per variant, reproducibly.

        Its frame entry points resize with the method `resize`, as `data.resize` defines it.
        """

    def inspect(self, folder: Path, packaging: Packaging) -> list[str]:
        """A sentence for each fault found inside the built files."""

    def load(self, folder: Path, packaging: Packaging, variant: str) -> Runner:
        """Open what `build` wrote, in this process. A host that cannot run it simulates it."""

    def launch(
        self, folder: Path, packaging: Packaging, variant: str, abi: str
    ) -> Library | Script:
        """How a device with this ABI starts the artifact in a process of its own."""


@dataclass(frozen=True)
class Artifact:
    """One variant of one target, built."""

    target: str
    variant: str
    folder: Path
    packaging: Packaging
    size: tuple[int, int]
    """The input's width and height."""
    outputs: Shapes
    role: str = "model"
    """What messages call it."""

    @property
    def subject(self) -> Subject:
        return Subject(self.target, self.variant)

    @property
    def description(self) -> Description:
        return get_target(self.target).DESCRIPTION

    def load(self) -> Runner:
        return get_target(self.target).load(self.folder, self.packaging, self.variant)

    def launch(self, abi: str) -> Library | Script:
        return get_target(self.target).launch(self.folder, self.packaging, self.variant, abi)
