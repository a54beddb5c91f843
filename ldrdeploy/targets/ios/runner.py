"""Running a saved package on this host: by Core ML on a Mac, and by simulation anywhere."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ldrdeploy.core.outputs import Outputs, Provenance
from ldrdeploy.graph.export import INPUT_NAME, OnnxRunner
from ldrdeploy.targets.ios import mlpackage, simulation
from ldrdeploy.targets.ios.coreml import coremltools


class CoreMlRunner:
    provenance: Provenance = "host"
    engine = "Core ML"
    reentrant = False

    def __init__(self, package: Path, compute_units: str) -> None:
        units = coremltools.ComputeUnit[compute_units]
        self._model = coremltools.models.MLModel(str(package), compute_units=units)

    def __call__(self, rgb: NDArray[np.uint8]) -> Outputs:
        results = self._model.predict({INPUT_NAME: Image.fromarray(rgb)})
        return {name: np.asarray(batch[0], np.float32) for name, batch in results.items()}


class SimulatedRunner(OnnxRunner):
    provenance: Provenance = "simulated"
    engine = "Core ML"

    def __init__(self, package: Path) -> None:
        super().__init__(simulation.translate(mlpackage.read_program(package)))

    def _batch(self, rgb: NDArray[np.uint8]) -> NDArray[np.float32]:
        return np.ascontiguousarray(rgb.transpose(2, 0, 1)[None], np.float32)
