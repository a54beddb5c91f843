"""Running a saved IR on this host."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.targets.contract import Outputs, Provenance
from ldrdeploy.targets.openvino.runtime import openvino

ONE_THREAD = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
"""Pinned, every process would queue for the same core."""


class OpenVinoRunner:
    """The CPU plugin on one thread. Its other settings stay as an application finds them."""

    provenance: Provenance = "host"
    engine = "OpenVINO"
    reentrant = False

    def __init__(self, xml: Path) -> None:
        self.model = openvino.Core().compile_model(xml, "CPU", ONE_THREAD)
        self._request = self.model.create_infer_request()
        self._image = self._request.get_input_tensor().data[0]
        self._results = {
            port.any_name: self._request.get_tensor(port).data[0] for port in self.model.outputs
        }

    def __call__(self, rgb: NDArray[np.uint8]) -> Outputs:
        self._image[:] = rgb
        self._request.infer(share_outputs=True)
        return {name: result.copy() for name, result in self._results.items()}
