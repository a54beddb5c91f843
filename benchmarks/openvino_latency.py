"""The `openvino` artifact beside what the public quantizers give OpenVINO, on one thread.

    python -m benchmarks.openvino_latency [MODEL.onnx | WIDTH]...

Without arguments it times the sample model. A width stands for an LDRNet with random weights.
"""

import argparse
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray

from benchmarks import models, peer_quantizers
from ldrdeploy.data.resize import resize
from ldrdeploy.importer import ModelOptions, import_model
from ldrdeploy.quantize import Calibration
from ldrdeploy.resources import SAMPLE_MODEL
from ldrdeploy.sample import scene
from ldrdeploy.targets import openvino as target
from ldrdeploy.targets.contract import Packaging
from ldrdeploy.targets.openvino.runner import ONE_THREAD
from ldrdeploy.targets.openvino.runtime import openvino

CALIBRATION_FRAMES = 32
RUNS_PER_ROUND = 20
OURS = "ldrdeploy"


def prepare(model: Path, folder: Path) -> dict[str, openvino.InferRequest]:
    """Each contender, quantized on the same frames, with one of them already in its input."""
    graph, packaging = import_model(model, ModelOptions()).graph, Packaging()
    size = graph.input.shape.width, graph.input.shape.height
    random = np.random.default_rng(0)
    frames = [resize(scene(random).rgb, size) for _ in range(CALIBRATION_FRAMES)]
    quantized = Calibration(graph, frames).quantize(target.variants(packaging)["int8"])
    target.build({"int8": quantized}, packaging, folder)

    peers = {
        "NNCF's default INT8": peer_quantizers.nncf_default(model, frames, folder / "nncf.xml"),
        "ONNX Runtime's QDQ file": peer_quantizers.onnxruntime_float_head(
            model, frames, folder / "qdq.onnx"
        ),
        "the float model": model,
    }
    (normalised,) = peer_quantizers.source_inputs(model, frames[:1])
    ours = {OURS: request_for(folder / target.MODEL_FILE, frames[0][None])}
    return ours | {name: request_for(path, normalised) for name, path in peers.items()}


def request_for(path: Path, batch: NDArray[np.generic]) -> openvino.InferRequest:
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape(list(batch.shape))
    request = core.compile_model(model, "CPU", ONE_THREAD).create_infer_request()
    request.get_input_tensor().data[...] = batch
    return request


def race(requests: Mapping[str, openvino.InferRequest], rounds: int) -> dict[str, NDArray]:
    """Each round's median, in microseconds. Contenders take turns, so that they share the noise."""
    medians = {name: np.empty(rounds) for name in requests}
    for number in range(rounds):
        for name, request in requests.items():
            clock = [time.perf_counter()]
            for _ in range(RUNS_PER_ROUND):
                request.infer(share_outputs=True)
                clock.append(time.perf_counter())
            medians[name][number] = 1e6 * np.median(np.diff(clock))
    return medians


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=[str(SAMPLE_MODEL)])
    parser.add_argument("--rounds", type=int, default=100)
    arguments = parser.parse_args()
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as folder:
            model = Path(name)
            if model.suffix != ".onnx":
                onnx.save(models.ldrnet(float(name)), model := Path(folder, "source.onnx"))
            medians = race(prepare(model, Path(folder)), arguments.rounds)
        print(f"\n{Path(name).name:26} {'median':>9}   times ours (quartiles over rounds)")
        for contender, times in medians.items():
            low, ratio, high = np.percentile(times / medians[OURS], [25, 50, 75])
            spread = "" if contender == OURS else f"   {ratio:.2f} ({low:.2f} to {high:.2f})"
            print(f"{contender:26} {np.median(times):6.0f} us{spread}")


if __name__ == "__main__":
    main()
