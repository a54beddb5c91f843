"""What the pipeline asks of a target. A target is a module with the functions of `Target`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph import Graph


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
