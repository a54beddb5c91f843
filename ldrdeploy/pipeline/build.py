"""Filling a draft with models and artifacts. Each result is cached by its inputs."""

import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, as_completed
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from pydantic import TypeAdapter

from ldrdeploy import quantize
from ldrdeploy.core import progress
from ldrdeploy.core.cache import Cache, Key
from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.errors import ModelError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.subject import ONNX_INT8
from ldrdeploy.core.tasks import Tasks
from ldrdeploy.core.versions import package_versions, tool_versions
from ldrdeploy.data import Dataset, Frame, Traces, frames
from ldrdeploy.graph import Graph
from ldrdeploy.graph.export import to_onnx
from ldrdeploy.graph.storage import load_graph, save_graph
from ldrdeploy.pipeline.draft import Draft
from ldrdeploy.pipeline.inputs import describe
from ldrdeploy.records.manifest import Manifest, RaisedLayer, Variant
from ldrdeploy.records.release import (
    CALIBRATION_TRACES,
    FLOAT_GRAPH,
    FLOAT_ONNX,
    INT8_ONNX,
    file_record,
)
from ldrdeploy.targets import get_target
from ldrdeploy.targets.contract import BuildAids

Wanted = dict[str, Mapping[str, Constraints]]
"""What each variant of each target asks of the quantizer."""
Variants = dict[str, dict[str, Variant]]
"""By target, and then by the variant's name."""

_COMPARED_FRAMES = 64
_RAISED = TypeAdapter(tuple[RaisedLayer, ...])


def wanted_variants(graph: Graph, packaging: Packaging, targets: Iterable[str]) -> Wanted:
    """Operators that a target cannot compile are refused here, before any long work."""
    for name in targets:
        if faults := get_target(name).unsupported(graph):
            raise ModelError(
                f"The target {name} cannot compile this model. {' '.join(faults)} Leave it out by "
                "naming the others with --target."
            )
    return {name: get_target(name).variants(packaging) for name in targets}


def write_float(draft: Draft, graph: Graph, targets: Iterable[str] = ()) -> None:
    """Save the float model, and record the versions of what builds `targets`."""
    for name in (FLOAT_GRAPH, FLOAT_ONNX):
        (draft.folder / name).parent.mkdir()
    save_graph(graph, draft.folder / FLOAT_GRAPH)
    onnx.save(to_onnx(graph), draft.folder / FLOAT_ONNX)
    packages = sum((get_target(name).DESCRIPTION.packages for name in targets), ())
    draft.record(versions=tool_versions() | package_versions(packages))


def write_int8_onnx(folder: Path, targets: Variants) -> None:
    """Export the most accurate of the models that compute in integers, if any does."""

    def distance_from_int8(variant: Variant) -> tuple[bool, ...]:
        rules = variant.constraints
        floats = (rules.weights == "float", rules.activations == "float")
        return *floats, rules.activations == "per_tensor", not rules.own_arithmetic

    chosen = min((one for own in targets.values() for one in own.values()), key=distance_from_int8)
    onnx.save(to_onnx(load_graph(folder / chosen.graph)), folder / INT8_ONNX)


@dataclass(eq=False)
class Quantizer:
    """Quantizes one model on one set of frames, which are read only if a result is not cached."""

    graph: Graph
    dataset: Dataset
    manifest: Manifest
    cache: Cache
    key: Key

    def write(self, path: Path, rules: Constraints, precision: str) -> tuple[RaisedLayer, ...]:
        """Save the quantized model at `path`, and return the layers that stayed in float."""
        max_drop = self.manifest.limits.max_drop
        key = ("calibrate", self.key, rules, precision, max_drop)
        if not (entry := self.cache.get(key)):
            with (
                progress.activity(f"Quantizing {path.stem}"),
                tempfile.TemporaryDirectory() as scratch,
            ):
                fit = quantize.fit_budget(
                    self._calibration, rules, max_drop, self._labels(), precision
                )
                save_graph(fit.graph, saved := Path(scratch, path.name))
                raised = tuple(RaisedLayer(**asdict(layer)) for layer in fit.float_layers)
                entry = {"graph": saved.read_bytes(), "raised": _RAISED.dump_json(raised)}
            self.cache.put(key, entry)
        path.write_bytes(entry["graph"])
        return _RAISED.validate_json(entry["raised"])

    def warnings(self, evaluation: Dataset | None) -> list[str]:
        """Reasons to think that other frames would calibrate better."""
        others = evaluation and evaluation.subset(evaluation.spread(_COMPARED_FRAMES))

        def compute() -> list[str]:
            decoded = self._images(others) if others else ()
            return quantize.calibration_warnings(self._calibration, decoded)

        key = ("warnings", self.key, others and others.fingerprint())
        return self.cache.value(key, list[str], compute)

    @cached_property
    def _calibration(self) -> "quantize.Calibration":
        images = self._images(self.dataset)
        title, count = "Reading calibration frames", len(self.dataset)
        return quantize.Calibration(self.graph, progress.track(images, title, count))

    def _images(self, dataset: Dataset) -> Iterator[np.ndarray]:
        return (one.rgb for one in frames(dataset, self.manifest.model.size, self.manifest.resize))

    def _labels(self) -> list[Any] | None:
        if not self.dataset.labelled:
            return None
        # A frame's labels need none of its pixels.
        labels = [Frame(sample, np.empty((0, 0, 3), np.uint8)) for sample in self.dataset]
        if "mask" not in self.graph.outputs:
            return [frame.truth for frame in labels]
        _, height, width = self.graph[self.graph.outputs["mask"]].shape
        return [frame.mask((width, height)) for frame in labels]


def record_calibration(draft: Draft, graph: Graph, dataset: Dataset, cache: Cache) -> Quantizer:
    """Record which frames calibrate, and return the quantizer that uses them."""
    quantize.forced_float_layers(graph, draft.manifest.precision)  # This refuses unknown layers.
    draft.record(calibration=describe(dataset), calibration_keys=tuple(dataset.keys()))
    Traces.of(dataset).save(draft.folder / CALIBRATION_TRACES)
    key = (file_record(draft.folder / FLOAT_GRAPH), dataset.fingerprint(), draft.manifest.resize)
    return Quantizer(graph, dataset, draft.manifest, cache, key)


def quantize_all(
    pool: Tasks, folder: Path, quantizer: Quantizer, wanted: Wanted
) -> dict[Constraints, Future[Variant]]:
    """Start a job for each set of constraints, first for the targets that take longest to build.

    Targets with equal constraints share one quantized model, which is named after the first.
    """

    def variant(name: str, rules: Constraints) -> Variant:
        if rules.weights == "float":
            return Variant(graph=FLOAT_GRAPH, constraints=rules)
        path = f"graphs/{name}.npz"
        raised = quantizer.write(folder / path, rules, quantizer.manifest.precision)
        return Variant(graph=path, constraints=rules, raised=raised)

    jobs: dict[Constraints, Future[Variant]] = {}
    for target in sorted(wanted, key=lambda name: -get_target(name).DESCRIPTION.build_seconds):
        for name, rules in wanted[target].items():
            if rules not in jobs:
                jobs[rules] = pool.submit(variant, f"{target}-{name}", rules)
    return jobs


def collect(wanted: Wanted, jobs: Mapping[Constraints, Future[Variant]]) -> Variants:
    """Wait for the quantized models of `wanted`."""
    return {
        target: {name: jobs[rules].result() for name, rules in own.items()}
        for target, own in wanted.items()
    }


def compile_target(
    target: str, graphs: Mapping[str, Path], manifest: Manifest, folder: Path, aids: BuildAids
) -> None:
    """Build from saved models alone, so that whoever has them can build the same bytes."""
    module, packaging, resize = get_target(target), manifest.packaging, manifest.resize

    def build(empty: Path) -> None:
        with progress.activity(f"Compiling {target}"):
            loaded = {variant: load_graph(path) for variant, path in graphs.items()}
            module.build(loaded, packaging, empty, resize, aids)

    hashes = {variant: file_record(path).sha256 for variant, path in graphs.items()}
    key = (
        "compile",
        target,
        hashes,
        packaging,
        resize,
        package_versions(module.DESCRIPTION.packages),
    )
    # Intermediate files come only from a build that really runs.
    cache = aids.cache if aids.cache and not aids.keep else Cache(enabled=False)
    cache.fill(key, folder, build)


def compile_variants(draft: Draft, variants: Variants, aids: BuildAids) -> None:
    for target, own in variants.items():
        graphs = {name: draft.folder / variant.graph for name, variant in own.items()}
        compile_target(target, graphs, draft.manifest, draft.folder / target, aids)


@contextmanager
def building(
    draft: Draft, wanted: Wanted, quantizer: Quantizer, others: Dataset | None, aids: BuildAids
) -> Iterator[Iterator[str]]:
    """Quantize and compile in the background, and give the name of each folder as it is finished.

        quantizer   | statistics | android, linux | ios ... | openvino |
        a target                                  | compile android ............ |
        the caller  | float model |                         | score ios |      | score android |

    Threads are enough, since the long steps run in clang, ONNX Runtime and numpy. When the block
    ends, the draft has its variants, and a note if the calibration frames are unlike `others`.
    """
    with Tasks(1) as quantizing, Tasks(len(wanted)) as compiling:
        models = quantize_all(quantizing, draft.folder, quantizer, wanted)

        def compile_one(target: str) -> str:
            compile_variants(draft, collect({target: wanted[target]}, models), aids)
            return target

        def export() -> str:
            write_int8_onnx(draft.folder, collect(wanted, models))
            return ONNX_INT8.target

        jobs = [*(compiling.submit(compile_one, one) for one in wanted), quantizing.submit(export)]
        warnings = quantizing.submit(quantizer.warnings, others)
        try:
            yield (job.result() for job in as_completed(jobs))
        except BaseException:
            quantizing.cancel()  # The compiling jobs may be waiting for it.
            raise
        draft.record(targets=collect(wanted, models))
        draft.note(*warnings.result())
