"""OpenVINO, imported so that it sends no telemetry, and the runner of a saved IR.

Devices run this file by itself, so it imports nothing of ldrdeploy and suits Python 3.9.
"""

from __future__ import annotations

import platform
import sys
import time
from pathlib import Path
from typing import Any, Literal

import numpy as np

# Importing OpenVINO reports to an analytics service, unless this module seems to be missing.
_telemetry = sys.modules.get("openvino_telemetry")
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

import openvino  # noqa: E402

if _telemetry:  # The application uses it itself.
    sys.modules["openvino_telemetry"] = _telemetry

ONE_THREAD = {"INFERENCE_NUM_THREADS": 1, "ENABLE_CPU_PINNING": False}
"""With pinning, every process would queue for the same core."""

IN_FLOAT = {"LP_TRANSFORMS_MODE": "NO", "INFERENCE_PRECISION_HINT": "f32"}
"""Computes the quantized model in float32, rounding wherever the IR quantizes.

The IR is made for x86. With its own INT8 kernels, OpenVINO's ARM plugin refuses the model or gives
wrong outputs, depending on its version.
"""


class Runner:
    """The CPU plugin. On x86, its other settings stay as an application finds them.

    Any other processor only simulates the INT8 kernels that the artifact will run on.
    """

    reentrant = False

    def __init__(self, xml: Path, weights: Path, threads: int = 1, compute_units: str = "") -> None:
        on_x86 = platform.machine() == "x86_64"
        self.provenance: Literal["device", "host", "emulated", "simulated"]
        self.provenance = "host" if on_x86 else "simulated"
        self.engine = "OpenVINO" if on_x86 else "OpenVINO on ARM, in float"
        self._files = str(xml), str(weights)
        self._settings = {**ONE_THREAD, "INFERENCE_NUM_THREADS": threads}
        self._settings.update({} if on_x86 else IN_FLOAT)  # type: ignore[arg-type]
        self.model = self._compile()
        self._request = self.model.create_infer_request()
        self._image = self._request.get_input_tensor().data[0]
        self._results = {
            port.any_name: self._request.get_tensor(port).data[0] for port in self.model.outputs
        }

    def __call__(self, rgb: np.ndarray) -> dict[str, np.ndarray]:
        self._image[:] = rgb
        self.run()
        return {name: result.copy() for name, result in self._results.items()}

    def run(self) -> int:
        began = time.perf_counter_ns()
        self._request.infer(share_outputs=True)
        self.nanoseconds = time.perf_counter_ns() - began
        return self.nanoseconds

    @property
    def instruction_set(self) -> str:
        nodes = self.model.get_runtime_model().get_ops()
        kernels = " ".join(node.get_rt_info()["primitiveType"].astype(str) for node in nodes)
        known = ("amx", "avx512", "avx2", "sse42")
        return next((name for name in known if name in kernels), "generic")

    def profile(self, count: int) -> dict[str, list[int]]:
        request = self._compile(PERF_COUNT=True).create_infer_request()
        for _ in range(count):
            request.infer([self._request.get_input_tensor()])
        # OpenVINO keeps only a mean, in whole microseconds.
        means = {one.node_name: one.real_time.total_seconds() for one in request.profiling_info}
        return {name: [round(mean * 1e9)] * count for name, mean in means.items() if mean}

    def _compile(self, **settings: Any) -> Any:
        core = openvino.Core()
        return core.compile_model(core.read_model(*self._files), "CPU", self._settings | settings)
