"""From a camera frame to corners, beside the model alone and beside OpenCV with a peer.

    python -m benchmarks.frames [MODEL.onnx] [--release DIR] [--instruction-set NAME]

Without arguments it times the sample model. `--release` is one of that model, to save building it.
"""

import argparse
import ctypes
import tempfile
import time
from collections.abc import Callable, Mapping
from functools import partial
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from benchmarks import openvino_latency, peer_quantizers
from ldrdeploy.data.resize import resize
from ldrdeploy.importer import ModelOptions, import_model
from ldrdeploy.native.camera import Format, Frame, FrameRunner, Pixels, camera_planes
from ldrdeploy.native.loader import HOST_MACHINE
from ldrdeploy.quantize import Calibration
from ldrdeploy.resources import SAMPLE_MODEL
from ldrdeploy.sample import scene
from ldrdeploy.targets import linux, native
from ldrdeploy.targets.contract import Packaging

Contenders = Mapping[str, Callable[[], object]]

RUNS_PER_ROUND = 20
UNCACHED_FRAMES = 64
"""200 MB of 1080p, far more than a processor's caches hold."""
MODEL, OURS = "the model alone", "1080p NV21"


def build(model: Path, frames: list[Pixels], folder: Path) -> Path:
    graph, packaging = import_model(model, ModelOptions()).graph, Packaging()
    quantized = Calibration(graph, frames).quantize(linux.variants(packaging)["int8"])
    native.build_libraries(quantized, packaging, folder, "linux", {HOST_MACHINE: HOST_MACHINE})
    return folder


def ours(runner: FrameRunner, photo: Pixels) -> Contenders:
    """The C functions, with no Python around them but ctypes."""
    run, run_frame = (
        runner.function(name, ctypes.c_int, *[ctypes.c_void_p] * 4) for name in ("run", "run_frame")
    )
    corners = (ctypes.c_float * 8)()

    def locate(*frames: Frame) -> Callable[[], object]:
        pointers, workspace = cycle(map(ctypes.byref, frames)), runner.workspace
        assert run_frame(next(pointers), corners, None, workspace) == 0
        return lambda: run_frame(next(pointers), corners, None, workspace)

    def nv21(size: tuple[int, int], rotation: int = 0) -> Frame:
        return Frame(Format.YUV_FULL, camera_planes(cv2.resize(photo, size)), rotation)

    small = runner.resize(photo).tobytes()
    return {
        MODEL: partial(run, small, corners, None, runner.workspace),
        OURS: locate(nv21((1920, 1080))),
        "1080p NV21, turned 90": locate(nv21((1920, 1080), 90)),
        "1080p NV21, not in cache": locate(*(nv21((1920, 1080)) for _ in range(UNCACHED_FRAMES))),
        "1080p I420": locate(Frame(Format.YUV_FULL, [one.copy() for one in camera_planes(photo)])),
        "1080p RGBA": locate(Frame(Format.RGBA, [cv2.cvtColor(photo, cv2.COLOR_RGB2RGBA)])),
        "640x480 NV21, turned 90": locate(nv21((640, 480), 90)),
        "4032x3024 NV21, turned 90": locate(nv21((4032, 3024), 90)),
    }


def peers(model: Path, frames: list[Pixels], photo: Pixels, folder: Path) -> Contenders:
    """OpenVINO on ONNX Runtime's QDQ file. It is spared the normalising of its input."""
    quantized = peer_quantizers.onnxruntime_float_head(model, frames, folder / "qdq.onnx")
    (batch,) = peer_quantizers.source_inputs(model, frames[:1])
    infer = partial(openvino_latency.request_for(quantized, batch).infer, share_outputs=True)
    y, u, v = camera_planes(photo)
    vu, whole, size = np.dstack([v, u]), np.empty_like(photo), frames[0].shape[1::-1]

    def convert_first() -> None:
        cv2.resize(cv2.cvtColorTwoPlane(y, vu, cv2.COLOR_YUV2RGB_NV21, whole), size)
        infer()

    def resize_first() -> None:
        half = size[0] // 2, size[1] // 2
        cv2.cvtColorTwoPlane(cv2.resize(y, size), cv2.resize(vu, half), cv2.COLOR_YUV2RGB_NV21)
        infer()

    return {
        "the peer alone": infer,
        "OpenCV converts, resizes; peer": convert_first,
        "OpenCV resizes planes first; peer": resize_first,
    }


def race(contenders: Contenders, rounds: int) -> dict[str, NDArray[np.float64]]:
    """Each round's median CPU time, in microseconds. Contenders take turns, to share the noise."""
    medians = {name: np.empty(rounds) for name in contenders}
    for number in range(rounds):
        for name, call in contenders.items():
            clock = [time.process_time()]
            for _ in range(RUNS_PER_ROUND):
                call()
                clock.append(time.process_time())
            medians[name][number] = 1e6 * np.median(np.diff(clock))
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=SAMPLE_MODEL)
    parser.add_argument("--release", type=Path)
    parser.add_argument("--instruction-set", help="Of our library; the peer keeps its fastest.")
    parser.add_argument("--rounds", type=int, default=100)
    arguments = parser.parse_args()
    cv2.setNumThreads(1)
    random, size = np.random.default_rng(0), peer_quantizers.input_layout(arguments.model)[1]
    frames = [resize(scene(random).rgb, size) for _ in range(32)]
    photo = cv2.resize(scene(random).rgb, (1920, 1080))
    with tempfile.TemporaryDirectory() as name:
        release, folder = arguments.release, Path(name)
        built = release / "linux" if release else build(arguments.model, frames, folder)
        runner = FrameRunner(native.library_path(built, Packaging(), HOST_MACHINE))
        if arguments.instruction_set:
            runner.use_instruction_set(arguments.instruction_set)
        contenders = {**ours(runner, photo), **peers(arguments.model, frames, photo, folder)}
        medians = race(contenders, arguments.rounds)

    print(f"{runner.instruction_set:34} {'median':>9}   times the model   times {OURS}")
    for contender, times in medians.items():
        ratios = "".join(f"{np.median(times / medians[base]):18.2f}" for base in (MODEL, OURS))
        print(f"{contender:34} {np.median(times):6.0f} us{ratios}")


if __name__ == "__main__":
    main()
