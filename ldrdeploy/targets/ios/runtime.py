"""The runner of a saved package in Core ML, on a Mac.

Devices run this file by itself, so it imports nothing of ldrdeploy.
"""

from pathlib import Path
from typing import Literal

import coremltools
import numpy as np
from PIL import Image


class Runner:
    provenance: Literal["device", "host", "emulated", "simulated"] = "host"
    engine = "Core ML"
    reentrant = False

    def __init__(self, package: Path, threads: int = 1, compute_units: str = "CPU_AND_NE") -> None:
        units = coremltools.ComputeUnit[compute_units]
        self._model = coremltools.models.MLModel(str(package), compute_units=units)
        self.instruction_set = compute_units

    def __call__(self, rgb: np.ndarray) -> dict[str, np.ndarray]:
        self._inputs = {"image": Image.fromarray(rgb)}
        self.run()
        return {name: np.asarray(batch[0], np.float32) for name, batch in self._outputs.items()}

    def run(self) -> int:
        self._outputs = self._model.predict(self._inputs)
        self.nanoseconds = self._model.last_predict_duration_in_nano_seconds
        return self.nanoseconds

    def profile(self, count: int) -> dict[str, list[int]]:
        """Core ML only estimates the cost of its operations."""
        return {}
