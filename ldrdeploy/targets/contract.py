"""What the pipeline asks of a target. A target is a module with the functions of `Target`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph
from ldrdeploy.quantize.constraints import Constraints
from ldrdeploy.targets import names

Provenance = Literal["device", "host", "emulated", "simulated"]
Outputs = dict[str, NDArray[np.float32]]
"""One frame's results by public name: `corners` (8,), `scores` (n,) or `mask` (height, width)."""


@dataclass(frozen=True)
class Packaging:
    """The choices that shape artifacts without changing what they compute."""

    name: str = "LDRNet"
    """The name of classes and Swift modules; in lower case, of C symbols and files."""
    version: str = "1.0.0"
    java_package: str = ""
    """By default org.ldrdeploy.<name>, so that two models' classes do not clash."""
    min_ios: int = 16

    def __post_init__(self) -> None:
        names.check_name(self.name)
        names.check_version(self.version)
        if not self.java_package:
            object.__setattr__(self, "java_package", f"org.ldrdeploy.{self.name.lower()}")
        names.check_java_package(self.java_package)


class Runner(Protocol):
    """A saved artifact, loaded on this host."""

    provenance: Provenance
    reentrant: bool
    """Whether several threads may call it at once."""

    @property
    def engine(self) -> str: ...

    def __call__(self, rgb: NDArray[np.uint8]) -> Outputs:
        """Run one (height, width, 3) frame."""


class Target(Protocol):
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
    ) -> None:
        """Write the artifact into the empty `folder`, from one graph per variant, reproducibly.

        Its entry points for whole frames resize them by the method `resize` of data/resize.py.
        """

    def load(self, folder: Path, packaging: Packaging, variant: str) -> Runner:
        """Open what `build` wrote."""

    def inspect(self, folder: Path, packaging: Packaging) -> list[str]:
        """A sentence for each fault found inside the built files."""
