"""The stages that write files: optimize, calibrate and compile. Each is cached by its inputs."""

import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property, lru_cache, partial
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING

import numpy as np
import onnx
from pydantic import TypeAdapter

from ldrdeploy import quantize
from ldrdeploy.core import progress
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import ModelError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data import Dataset, Frame, Traces, frames
from ldrdeploy.graph import Graph
from ldrdeploy.graph.export import to_onnx
from ldrdeploy.graph.storage import load_graph, save_graph
from ldrdeploy.pipeline.inputs import describe, spread
from ldrdeploy.pipeline.staging import Draft
from ldrdeploy.quantize import Constraints
from ldrdeploy.records.manifest import RaisedLayer, Variant
from ldrdeploy.records.release import (
    CALIBRATION_TRACES,
    FLOAT_GRAPH,
    FLOAT_ONNX,
    INT8_ONNX,
    file_record,
)
from ldrdeploy.targets import get_target

if TYPE_CHECKING:
    from ldrdeploy.quantize import Calibration

Plan = dict[str, dict[str, Constraints]]
"""By target and variant, in the order in which to work on them."""

_SLOWEST_FIRST = ("android", "linux", "ios", "openvino")
_COMPARED_FRAMES = 64
_RAISED = TypeAdapter(tuple[RaisedLayer, ...])


def write_float(draft: Draft, graph: Graph) -> None:
    for name in (FLOAT_GRAPH, FLOAT_ONNX):
        (draft.folder / name).parent.mkdir()
    save_graph(graph, draft.folder / FLOAT_GRAPH)
    onnx.save(to_onnx(graph), draft.folder / FLOAT_ONNX)


def write_int8_onnx(draft: Draft, targets: Mapping[str, Mapping[str, Variant]]) -> None:
    """The most accurate of the models that compute in integers, if any does."""
    variants = [one for own in targets.values() for one in own.values()]
    chosen = min(variants, key=_distance_from_int8)
    onnx.save(to_onnx(load_graph(draft.folder / chosen.graph)), draft.folder / INT8_ONNX)


def _distance_from_int8(variant: Variant) -> tuple[bool, ...]:
    form = variant.constraints
    floats = (form.weights == "float", form.activations == "float")
    return *floats, form.activations == "per_tensor", not form.own_arithmetic


def plan_targets(draft: Draft, graph: Graph, targets: list[str], cache: Cache) -> Plan:
    """What each target wants quantized. Operators that one cannot compile are refused here."""
    packaging, plan = draft.manifest.packaging, {}
    for name in sorted(targets, key=_SLOWEST_FIRST.index):
        key = ("plan", name, _hash(draft, FLOAT_GRAPH), packaging)
        plan[name] = cache.value(
            key, dict[str, Constraints], partial(_plan, name, graph, packaging)
        )
    return plan


def model_names(plan: Plan) -> dict[Constraints, str]:
    """Targets with equal constraints share one quantized model, which is named after the first."""
    names: dict[Constraints, str] = {}
    for target, variants in plan.items():
        for variant, constraints in variants.items():
            names.setdefault(constraints, f"{target}-{variant}")
    return names


def _plan(name: str, graph: Graph, packaging: Packaging) -> dict[str, Constraints]:
    target = get_target(name)
    if faults := target.unsupported(graph):
        raise ModelError(
            f"The target {name} cannot compile this model. {' '.join(faults)} Leave it out by "
            "naming the others with --target."
        )
    return dict(target.variants(packaging))


class Quantizer:
    """Writes quantized models into a draft. Statistics are taken only if one is not cached."""

    def __init__(self, draft: Draft, graph: Graph, dataset: Dataset, cache: Cache) -> None:
        self._draft, self._graph, self._dataset, self._cache = draft, graph, dataset, cache
        self._size, self._resize = draft.manifest.model.size, draft.manifest.resize
        self._key = (_hash(draft, FLOAT_GRAPH), dataset.fingerprint(), self._resize)
        draft.record(calibration=describe(dataset), calibration_keys=tuple(dataset.keys()))
        Traces.of(dataset).save(draft.folder / CALIBRATION_TRACES)

    def variant(self, name: str, constraints: Constraints) -> Variant:
        if constraints.weights == "float":
            return Variant(graph=FLOAT_GRAPH, constraints=constraints)
        path, manifest = f"graphs/{name}.npz", self._draft.manifest
        raised = self.write(self._draft.folder / path, constraints, manifest.precision)
        return Variant(graph=path, constraints=constraints, raised=raised)

    def write(
        self, path: Path, constraints: Constraints, precision: str
    ) -> tuple[RaisedLayer, ...]:
        max_drop = self._draft.manifest.limits.max_drop
        key = ("calibrate", self._key, constraints, precision, max_drop)
        if not (entry := self._cache.get(key)):
            with progress.step(f"Quantizing {path.stem}"), tempfile.TemporaryDirectory() as scratch:
                fit = quantize.fit_budget(
                    self._calibration, constraints, max_drop, self._truths(), precision
                )
                save_graph(fit.graph, saved := Path(scratch, path.name))
                raised = tuple(RaisedLayer(**asdict(layer)) for layer in fit.float_layers)
                entry = {"graph": saved.read_bytes(), "raised": _RAISED.dump_json(raised)}
            self._cache.put(key, entry)
        path.write_bytes(entry["graph"])
        return _RAISED.validate_json(entry["raised"])

    def warnings(self, evaluation: Dataset | None) -> list[str]:
        """Reasons to think that other frames would calibrate better."""
        others = evaluation and evaluation.subset(spread(evaluation, _COMPARED_FRAMES))

        def compute() -> list[str]:
            decoded = frames(others, self._size, self._resize) if others else ()
            return quantize.calibration_warnings(self._calibration, (one.rgb for one in decoded))

        key = ("warnings", self._key, others and others.fingerprint())
        return self._cache.value(key, list[str], compute)

    @cached_property
    def _calibration(self) -> "Calibration":
        decoded = frames(self._dataset, self._size, self._resize)
        images = progress.track(decoded, "Reading calibration frames", len(self._dataset))
        return quantize.Calibration(self._graph, (frame.rgb for frame in images))

    def _truths(self) -> list | None:
        if not self._dataset.labelled:
            return None
        # A frame's labels need none of its pixels.
        labels = [Frame(sample, np.empty((0, 0, 3), np.uint8)) for sample in self._dataset]
        if "mask" in self._graph.outputs:
            _, height, width = self._graph[self._graph.outputs["mask"]].shape
            return [frame.mask((width, height)) for frame in labels]
        return [frame.truth for frame in labels]


class Compiler:
    """Builds from saved models alone, so that whoever has them can build the same bytes.

    Targets with the same models take turns, so that the second reuses the first's object code.
    """

    def __init__(self, packaging: Packaging, cache: Cache, resize: str = "bilinear") -> None:
        self._packaging, self._cache, self._resize = packaging, cache, resize
        self._turns: dict[tuple[str, ...], Lock] = {}
        self._load = lru_cache(load_graph)

    def compile(self, target: str, graphs: Mapping[str, Path], folder: Path) -> None:
        hashes = tuple(file_record(path).sha256 for path in graphs.values())

        def build(empty: Path) -> None:
            with self._turns.setdefault(hashes, Lock()), progress.step(f"Compiling {target}"):
                loaded = {variant: self._load(path) for variant, path in graphs.items()}
                get_target(target).build(loaded, self._packaging, empty, self._resize)

        key = ("compile", target, list(graphs), hashes, self._packaging, self._resize)
        self._cache.fill(key, folder, build)

    def compile_into(self, draft: Draft, target: str, variants: Mapping[str, Variant]) -> None:
        graphs = {name: draft.folder / variant.graph for name, variant in variants.items()}
        self.compile(target, graphs, draft.folder / target)


def _hash(draft: Draft, name: str) -> str:
    return file_record(draft.folder / name).sha256
