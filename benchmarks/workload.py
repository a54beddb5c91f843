"""A model named on a benchmark's command line, with frames to calibrate and to score it on."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import onnx
from numpy.typing import NDArray

from benchmarks import models
from benchmarks.timing import relative_error
from ldrdeploy.core.errors import LdrdeployError
from ldrdeploy.core.outputs import Runner, Shapes
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.data import Dataset, Frame, Sample
from ldrdeploy.data.resize import resize
from ldrdeploy.geometry import Size
from ldrdeploy.graph import Graph
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.graph.reference import public_shape
from ldrdeploy.importer import ModelOptions, import_model
from ldrdeploy.quantize import Calibration
from ldrdeploy.records.accuracy import Accuracy
from ldrdeploy.sample import scene
from ldrdeploy.scoring.predictions import Predictions, predict
from ldrdeploy.scoring.scorer import Scorer
from ldrdeploy.targets import libraries, linux, openvino
from ldrdeploy.targets.contract import Target

_CALIBRATION_SEED, _EVALUATION_SEED = 1, 2


@dataclass(frozen=True)
class Workload:
    name: str
    source: Path
    """The float ONNX file."""
    options: ModelOptions
    graph: Graph
    undecoded: Graph
    """`graph` up to its heatmaps, or all of it for a model that has none."""
    trained: bool
    frame_count: int
    folder: Path
    """For what is built from it."""

    @property
    def size(self) -> Size:
        return self.graph.input.shape.width, self.graph.input.shape.height

    @property
    def title(self) -> str:
        return "{}, {}x{}".format(self.name, *self.size)

    @property
    def output_shapes(self) -> Shapes:
        return {name: public_shape(self.graph, name) for name in self.graph.outputs}

    @property
    def for_peers(self) -> "Workload":
        """Peers stop at a model's heatmaps: the decoding that their users must add is not timed."""
        return replace(self, graph=self.undecoded)

    @cached_property
    def calibration(self) -> list[NDArray[np.uint8]]:
        return [frame.rgb for frame in _frames(_CALIBRATION_SEED, self.frame_count, self.size)]

    @property
    def peer_frames(self) -> list[NDArray[np.uint8]]:
        """Few are enough to quantize peers, whose speed does not depend on their ranges."""
        return self.calibration[:8]

    def quantized(self, target: Target = linux) -> Graph:
        constraints = target.variants(Packaging())["int8"]
        return Calibration(self.graph, self.calibration).quantize(constraints)

    def library(self, graph: Graph, architecture: str) -> Path:
        """Build the Linux library of `graph`, with all of an architecture's instruction sets."""
        folders = {architecture: architecture}
        libraries.build_libraries(graph, Packaging(), self.folder, "linux", folders)
        return libraries.library_path(self.folder, Packaging(), architecture)

    def openvino_artifact(self) -> Path:
        """Build the `openvino` target, and return its model file."""
        openvino.build({"int8": self.quantized(openvino)}, Packaging(), self.folder)
        return self.folder / openvino.MODEL_FILE

    def error(self, infer: Callable[[NDArray[np.uint8]], Iterable[NDArray[np.floating]]]) -> float:
        """The relative error of `infer`, whose first output is the corners or the mask."""
        reference, name = FloatRunner(self.graph), next(iter(self.graph.outputs))
        expected = [reference(rgb)[name] for rgb in self.peer_frames]
        return relative_error([next(iter(infer(rgb))) for rgb in self.peer_frames], expected)

    def accuracy(self, runner: Runner) -> Accuracy:
        """On other frames, as the gate scores it. With random weights, float is the truth."""
        frames = _frames(_EVALUATION_SEED, self.frame_count, self.size)
        heads = self.graph.class_heads
        reference, candidate = (
            Predictions.of(predict(frame, model(frame.rgb), heads) for frame in frames)
            for model in (FloatRunner(self.graph), runner)
        )
        dataset = Dataset(tuple(frame.sample for frame in frames), labelled=self.trained)
        scorer = Scorer(dataset, reference, self.size)
        return scorer.accuracy(self.name, candidate, runner.provenance, runner.engine)


def load(name: str, options: ModelOptions, folder: Path, frame_count: int = 64) -> Workload:
    """`name` is "sample", an ONNX file, or the width of an LDRNet with random weights."""
    source = SAMPLE_MODEL if name == "sample" else Path(name)
    trained = not name.replace(".", "", 1).isdigit()
    if not trained:
        source = folder / "source.onnx"
        onnx.save(models.ldrnet(float(name), options.size or 224), source)
    imported = import_model(source, options)
    title = Path(name).name if trained else f"width {name}"
    graphs = imported.graph, imported.undecoded
    return Workload(title, source, imported.options, *graphs, trained, frame_count, folder)


def each(names: Sequence[str], options: ModelOptions, frame_count: int = 64) -> Iterator[Workload]:
    """The models that a command was given, by default the sample, each in a temporary folder."""
    for name in names or ["sample"]:
        with TemporaryDirectory() as folder:
            try:
                work = load(name, options, Path(folder), frame_count)
            except LdrdeployError as error:
                raise click.UsageError(str(error)) from error
            yield work


@cache
def _frames(seed: int, count: int, size: Size) -> list[Frame]:
    frames = []
    for index in range(count):
        rgb, corners, class_index = scene(np.random.default_rng((seed, index)))
        name = f"scene {index}"
        sample = Sample(name, Path(), rgb.shape[1::-1], name, None, corners, class_index)
        frames.append(Frame(sample, resize(rgb, size)))
    return frames
