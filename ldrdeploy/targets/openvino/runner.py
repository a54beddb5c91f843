"""Running a saved IR on this host."""

import platform
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.outputs import Outputs, Provenance
from ldrdeploy.targets.openvino.runtime import openvino

ONE_THREAD = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
"""Pinned, every process would queue for the same core."""

IN_FLOAT = {"LP_TRANSFORMS_MODE": "NO", "INFERENCE_PRECISION_HINT": "f32"}
"""Computes the quantized model in float32, rounding wherever the IR quantizes.

The IR is made for x86. With its own INT8 kernels, OpenVINO's ARM plugin refuses the model or gives
wrong outputs, depending on its version.
"""


class OpenVinoRunner:
    """The CPU plugin on one thread.

    On x86, its other settings stay as an application finds them. Any other processor only
    simulates the INT8 kernels that the artifact will run on.
    """

    reentrant = False

    def __init__(self, xml: Path) -> None:
        on_x86 = platform.machine() == "x86_64"
        self.provenance: Provenance = "host" if on_x86 else "simulated"
        self.engine = "OpenVINO" if on_x86 else "OpenVINO on ARM, in float"
        settings = ONE_THREAD if on_x86 else ONE_THREAD | IN_FLOAT
        self.model = openvino.Core().compile_model(xml, "CPU", settings)
        self._request = self.model.create_infer_request()
        self._image = self._request.get_input_tensor().data[0]
        self._results = {
            port.any_name: self._request.get_tensor(port).data[0] for port in self.model.outputs
        }

    def __call__(self, rgb: NDArray[np.uint8]) -> Outputs:
        self._image[:] = rgb
        self._request.infer(share_outputs=True)
        return {name: result.copy() for name, result in self._results.items()}
