"""Running a saved package by simulation, on a host that has no Core ML for it."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.outputs import Provenance
from ldrdeploy.graph.export import OnnxRunner
from ldrdeploy.targets.ios import mlpackage, simulation


class SimulatedRunner(OnnxRunner):
    provenance: Provenance = "simulated"
    engine = "Core ML"

    def __init__(self, package: Path) -> None:
        super().__init__(simulation.translate(mlpackage.read_program(package)))

    def _batch(self, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
        return np.ascontiguousarray(rgb.transpose(2, 0, 1)[None], np.float32)
