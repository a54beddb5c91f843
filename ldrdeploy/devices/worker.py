"""Runs an OpenVINO or Core ML artifact as `runner.c` runs a library; see `protocol.py`.

This file is copied to ssh hosts, so it imports nothing of ldrdeploy and suits Python 3.9.

    worker.py openvino MODEL XML BIN
    worker.py coreml MODEL PACKAGE COMPUTE_UNITS        MODEL is JSON: [[width, height], outputs]
"""

from __future__ import annotations

import json
import os
import platform
import re
import resource
import signal
import struct
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

MISSING = f"{sys.executable} lacks {{}}: install it there, or name another with --ssh-python."
try:
    import numpy as np
except ImportError:
    sys.exit(MISSING.format("openvino"))

OPEN, INFER, TIME, PROFILE, MEMORY = range(1, 6)


class OpenVino:
    def __init__(self, xml: str, weights: str) -> None:
        # OpenVINO's ARM plugin would refuse the IR, or give wrong outputs.
        if platform.machine() != "x86_64":
            sys.exit(f"the openvino artifact is for x86-64, and this is {platform.machine()}")
        # Without this module, OpenVINO sends no telemetry.
        sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
        import openvino

        self.core, self.files = openvino.Core(), (xml, weights)

    def load(self, threads: int) -> None:
        self.settings = {"INFERENCE_NUM_THREADS": threads, "ENABLE_CPU_PINNING": False}
        self.request = self._compile(self.settings)

    def instruction_set(self) -> str:
        graph = self.request.get_compiled_model().get_runtime_model()
        kernels = " ".join(
            node.get_rt_info()["primitiveType"].astype(str) for node in graph.get_ops()
        )
        known = ("amx", "avx512", "avx2", "sse42")
        return next((name for name in known if name in kernels), "generic")

    def set_frame(self, rgb: np.ndarray) -> None:
        self.request.get_input_tensor().data[0] = rgb

    def run(self) -> int:
        began = time.perf_counter_ns()
        self.request.infer(share_outputs=True)
        return time.perf_counter_ns() - began

    def output(self, name: str) -> np.ndarray:
        return self.request.get_tensor(name).data

    def profile(self, count: int) -> dict[str, list[int]]:
        request = self._compile({**self.settings, "PERF_COUNT": True})
        for _ in range(count):
            request.infer([self.request.get_input_tensor()])
        # OpenVINO keeps only a mean, in whole microseconds.
        means = {one.node_name: one.real_time.total_seconds() for one in request.profiling_info}
        return {name: [round(mean * 1e9)] * count for name, mean in means.items() if mean}

    def _compile(self, settings: dict[str, Any]) -> Any:
        model = self.core.read_model(*self.files)
        return self.core.compile_model(model, "CPU", settings).create_infer_request()


class CoreMl:
    def __init__(self, package: str, compute_units: str) -> None:
        import coremltools
        from PIL import Image

        self.tools, self.image, self.package, self.units = (
            coremltools,
            Image,
            package,
            compute_units,
        )

    def load(self, threads: int) -> None:
        units = self.tools.ComputeUnit[self.units]
        self.model = self.tools.models.MLModel(self.package, compute_units=units)

    def instruction_set(self) -> str:
        return self.units

    def set_frame(self, rgb: np.ndarray) -> None:
        self.inputs = {"image": self.image.fromarray(rgb)}

    def run(self) -> int:
        self.outputs = self.model.predict(self.inputs)
        return self.model.last_predict_duration_in_nano_seconds

    def output(self, name: str) -> np.ndarray:
        return self.outputs[name]

    def profile(self, count: int) -> dict[str, list[int]]:
        return {}


def peak_bytes() -> int:
    if sys.platform == "linux":  # There, getrusage starts from the parent's peak.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def pin(cores: list[int]) -> None:
    if sys.platform == "linux" and cores:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)


def numbers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def name_bytes(name: str) -> bytes:
    return struct.pack("64s", name.encode())


def paced(engine: OpenVino | CoreMl, count: int, period: int) -> list[int]:
    began, times = time.monotonic(), []
    for index in range(1, count + 1):
        if period:
            time.sleep(max(0, began + index * period / 1e9 - time.monotonic()))
        times.append(engine.run())
    return times


def main(kind: str, model: str, *arguments: str) -> None:
    (width, height), names = json.loads(model)
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What libraries print stays out of the replies.
    while header := requests.read(16):
        operation, patience, count, period = struct.unpack("<4I", header)
        signal.alarm(patience)
        if operation == OPEN:
            *_, threads, mask = struct.unpack("<4I128s", requests.read(144))
            cores = [cpu for cpu in range(1024) if int.from_bytes(mask, "little") >> cpu & 1]
            # Processes that are to share one core load faster before they do.
            pin(cores if len(cores) > 1 else [])
            try:
                engine = OpenVino(*arguments) if kind == "openvino" else CoreMl(*arguments)
            except ImportError as error:
                sys.exit(MISSING.format(error.name))
            before, began = peak_bytes(), time.perf_counter_ns()
            engine.load(threads)
            reply = numbers(time.perf_counter_ns() - began) + name_bytes(engine.instruction_set())
        elif operation == INFER:
            frame = np.frombuffer(requests.read(height * width * 3), np.uint8)
            engine.set_frame(frame.reshape(height, width, 3))
            reply = numbers(engine.run())
            pin(cores)  # OpenVINO starts threads as late as its first run.
            reply += b"".join(engine.output(name).astype("<f4").tobytes() for name in names)
        elif operation == TIME:
            reply = numbers(*paced(engine, count, period))
        elif operation == PROFILE:
            layers = engine.profile(count).items()
            reply = b"".join(name_bytes(name) + numbers(*times) for name, times in layers)
        else:
            reply = numbers(peak_bytes() - before)
        replies.write(struct.pack("<4sII", b"LDR1", len(reply), zlib.adler32(reply)) + reply)
        replies.flush()
        signal.alarm(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
