"""Running a saved package on this host: by Core ML on a Mac, and by simulation anywhere."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ldrdeploy.graph.export import open_session
from ldrdeploy.targets.contract import Outputs, Provenance
from ldrdeploy.targets.ios import mlpackage, simulation
from ldrdeploy.targets.ios.coreml import coremltools
from ldrdeploy.targets.ios.lowering import INPUT_NAME


class CoreMlRunner:
    provenance: Provenance = "host"
    engine = "Core ML"

    def __init__(self, package: Path, compute_units: str) -> None:
        units = coremltools.ComputeUnit[compute_units]
        self._model = coremltools.models.MLModel(str(package), compute_units=units)

    def __call__(self, rgb: NDArray[np.uint8]) -> Outputs:
        results = self._model.predict({INPUT_NAME: Image.fromarray(rgb)})
        return {name: np.asarray(batch[0], np.float32) for name, batch in results.items()}


class SimulatedRunner:
    provenance: Provenance = "simulated"
    engine = "Core ML"

    def __init__(self, package: Path) -> None:
        self._session = open_session(simulation.translate(mlpackage.read_program(package)))
        self._names = [output.name for output in self._session.get_outputs()]

    def __call__(self, rgb: NDArray[np.uint8]) -> Outputs:
        planes = np.ascontiguousarray(rgb.transpose(2, 0, 1)[None], np.float32)
        batches = self._session.run(self._names, {INPUT_NAME: planes})
        return {name: batch[0] for name, batch in zip(self._names, batches, strict=True)}
