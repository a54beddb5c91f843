"""The error of our artifacts beside that of the public quantizers, all given the same frames.

    python -m benchmarks.accuracy [MODEL.onnx] [--photos LABELS] [--tflite FILE] [--layers]

Everything is calibrated on 256 generated frames, and judged on 400 others and on the photos. Our
figures come from running the built artifacts. Without a model it takes the sample.
"""

import argparse
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray

from benchmarks import peer_quantizers
from ldrdeploy import data, geometry
from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.data.masks import mask_iou
from ldrdeploy.graph import Graph
from ldrdeploy.graph.export import FloatRunner, open_session
from ldrdeploy.importer import ModelOptions, import_model
from ldrdeploy.quantize import Calibration, Constraints
from ldrdeploy.sample import write_sample
from ldrdeploy.targets import get_target
from ldrdeploy.targets.openvino.runtime import openvino

Images = list[NDArray[np.uint8]]
Model = Callable[[NDArray[np.uint8]], NDArray[Any]]
"""Gives one frame's (4, 2) corners in the order tl, bl, br, tr, or its mask's probabilities."""

TARGETS = ("linux", "openvino", "ios")
SHOWN_LAYERS = 12


class Result(NamedTuple):
    drift: float
    """Pixels of the model's input; for a mask, pixels in a thousand that change sides."""
    worst: float
    """The 99th percentile of the same, over frames."""
    drop: float


def ours(calibration: Calibration, folder: Path) -> Iterator[tuple[str, Model]]:
    packaging = Packaging()
    for name in TARGETS:
        target = get_target(name)
        variants = target.variants(packaging)
        graphs = {variant: calibration.quantize(wanted) for variant, wanted in variants.items()}
        (folder / name).mkdir()
        target.build(graphs, packaging, folder / name)
        for variant in variants:
            runner = target.load(folder / name, packaging, variant)
            yield f"`{name}` {variant} ({runner.provenance})", answering(runner)


def answering(runner: Runner) -> Model:
    def model(rgb: NDArray[np.uint8]) -> NDArray[Any]:
        outputs = runner(rgb)
        return outputs["mask"] if "mask" in outputs else outputs["corners"].reshape(4, 2)

    return model


def peers(
    source: Path,
    graph: Graph,
    options: ModelOptions,
    images: Images,
    folder: Path,
    tflite: Path | None,
) -> Iterator[tuple[str, Model]]:
    """The source's first output has to start with the corners, or be the mask."""

    def decoded(run: Callable[[NDArray[np.float32]], NDArray[Any]]) -> Model:
        def model(rgb: NDArray[np.uint8]) -> NDArray[Any]:
            output = run(*peer_quantizers.source_inputs(source, [rgb], options))
            if "mask" in graph.outputs:
                return output.squeeze()
            order = [options.corner_order.index(name) for name in geometry.CORNER_NAMES]
            return output.ravel()[:8].reshape(4, 2)[order]

        return model

    qdq = peer_quantizers.onnxruntime_float_head(source, images, folder / "qdq.onnx", options)
    session = open_session(onnx.load(qdq))
    name = session.get_inputs()[0].name
    yield "ONNX Runtime, float head", decoded(lambda batch: session.run(None, {name: batch})[0])

    xml = peer_quantizers.nncf_default(source, images, folder / "nncf.xml", options)
    exact = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    compiled = openvino.Core().compile_model(xml, "CPU", exact)
    yield "NNCF, default", decoded(lambda batch: compiled(batch)[0])
    if tflite:
        yield "LiteRT, as given", decoded(litert(tflite))


def litert(path: Path) -> Callable[[NDArray[np.float32]], NDArray[Any]]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path), num_threads=1)
    interpreter.allocate_tensors()
    image, result = interpreter.get_input_details()[0], interpreter.get_output_details()[0]

    def run(batch: NDArray[np.float32]) -> NDArray[Any]:
        scale, zero = image["quantization"]
        if scale:
            limits = np.iinfo(image["dtype"])
            batch = np.rint(batch / scale + zero).clip(limits.min, limits.max)
        interpreter.set_tensor(image["index"], batch.astype(image["dtype"]))
        interpreter.invoke()
        scale, zero = result["quantization"]
        return (interpreter.get_tensor(result["index"]).astype(float) - zero) * (scale or 1)

    return run


def judge(model: Model, exact: Model, frames: list[data.Frame]) -> Result:
    """On frames that show a document, whatever the class head says of them."""
    drifts, drops = [], []
    for frame in frames:
        wanted, got = exact(frame.rgb), model(frame.rgb)
        if wanted.shape == (4, 2):
            drifts.append(np.linalg.norm((got - wanted) * frame.rgb.shape[1::-1], axis=1).mean())
            scores = geometry.jaccard(frame.truth, [wanted, got])
        else:
            drifts.append(1000 * np.mean((got > 0.5) != (wanted > 0.5)))
            scores = [mask_iou(frame.mask(mask.shape[::-1]), mask > 0.5) for mask in (wanted, got)]
        drops.append(scores[0] - scores[1])
    return Result(np.mean(drifts), np.quantile(drifts, 0.99), np.mean(drops))


def print_table(title: str, results: dict[str, Result], best_peer: float) -> None:
    print(f"\n| {title} | drift | p99 | of the best peer's | drop |\n|---|---|---|---|---|")
    for name, (drift, worst, drop) in results.items():
        print(f"| {name} | {drift:.3f} | {worst:.2f} | {drift / best_peer:.2f} | {drop:.4f} |")


def print_layers(calibration: Calibration) -> None:
    shares = calibration.layer_errors(Constraints(own_arithmetic=True))
    print("\n| layer | output | share of the error |\n|---|---|---|")
    for name in sorted(shares, key=shares.__getitem__, reverse=True)[:SHOWN_LAYERS]:
        shape = "x".join(map(str, calibration.source[name].shape))
        print(f"| {name} | {shape} | {shares[name]:.1%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", type=Path, default=SAMPLE_MODEL)
    parser.add_argument("--photos", type=Path, help="labelled real frames")
    parser.add_argument("--tflite", type=Path, help="the model as LiteRT's converter quantized it")
    parser.add_argument("--layers", action="store_true", help="list the layers that err most")
    parser.add_argument("--style", default="plain", help="of the generated frames")
    parser.add_argument("--normalize", default="unit")
    parser.add_argument("--corner-order", default="tl,bl,br,tr")
    flags = parser.parse_args()
    options = ModelOptions(flags.normalize, corner_order=tuple(flags.corner_order.split(",")))
    graph = import_model(flags.model, options).graph
    size = graph.input.shape.width, graph.input.shape.height

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_sample(folder, style=flags.style)
        unlabelled = data.load_dataset(folder / "calibration", labelled=False)
        images = [frame.rgb for frame in data.frames(unlabelled, size)]
        start = time.perf_counter(), time.process_time()
        calibration = Calibration(graph, images)
        calibration.quantize(Constraints(own_arithmetic=True))
        wall, cpu = np.subtract((time.perf_counter(), time.process_time()), start)
        print(f"Calibrating and quantizing once: {wall:.1f} s, {cpu:.1f} s of CPU")

        others = dict(peers(flags.model, graph, options, images, folder, flags.tflite))
        models, exact = others | dict(ours(calibration, folder)), answering(FloatRunner(graph))
        for title, labels in (
            ("generated frames", folder / "labels.csv"),
            ("photos", flags.photos),
        ):
            if labels:
                loaded = data.frames(data.load_dataset(labels), size)
                frames = [frame for frame in loaded if frame.truth is not None]
                results = {name: judge(model, exact, frames) for name, model in models.items()}
                best_peer = min(results[name].drift for name in others)
                print_table(f"{len(frames)} {title}", results, best_peer)
        if flags.layers:
            print_layers(calibration)


if __name__ == "__main__":
    main()
