"""Whether quantizing paid: each artifact's time against other builds of the same model.

Every artifact that this host runs is timed against a build with all layers in float. One that keeps
some layers in float is also timed against a build with none. These figures gate nothing.
"""

import tempfile
import time
from pathlib import Path

import numpy as np

from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.codegen.library.runner import LibraryRunner
from ldrdeploy.core import progress
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.outputs import Runner
from ldrdeploy.core.subject import Subject
from ldrdeploy.graph.storage import load_graph
from ldrdeploy.pipeline.build import Quantizer, compile_target
from ldrdeploy.pipeline.draft import Draft
from ldrdeploy.records.manifest import Variant
from ldrdeploy.records.release import FLOAT_GRAPH, file_record
from ldrdeploy.targets import get_target
from ldrdeploy.targets.contract import BuildAids

_FEWEST_ROUNDS, _MOST_ROUNDS = 5, 50
_SECONDS = 1.0
"""After the fewest rounds, timing stops once it has taken this long."""
_NO_FASTER = 0.95
"""From this share of the float build's time on, the difference is within the timing's noise."""


def time_against_float(draft: Draft, quantizer: Quantizer) -> None:
    """Record `float_time` and `raised_time` for each variant that this host runs natively.

    The draft gets a note for each artifact that is no faster than its float build.
    """
    targets = draft.manifest.targets
    on_host = {record.subject for record in draft.manifest.accuracy if record.provenance == "host"}
    timed = {target: dict(variants) for target, variants in targets.items()}
    # Targets that share a quantized model share their kernels too, and so their times.
    by_graph: dict[str, Variant] = {}
    for target, variants in targets.items():
        for name, variant in variants.items():
            subject = Subject(target, name)
            if subject not in on_host or variant.graph == FLOAT_GRAPH:
                continue
            if variant.graph not in by_graph:
                with progress.activity(f"Timing {subject} against float"):
                    measured = _timed(draft, quantizer, target, name)
                by_graph[variant.graph] = measured
            timed[target][name] = variant = by_graph[variant.graph]
            if _is_no_faster(draft, variant):
                draft.note(
                    f"{subject} is no faster than float on this host: it takes "
                    f"{variant.float_time:.2f} times as long as a build with --precision float, "
                    "which is also more accurate. Time both on the device that you ship to."
                )
    draft.record(targets=timed)


def _timed(draft: Draft, quantizer: Quantizer, target: str, name: str) -> Variant:
    """The variant `name`, with its times."""
    variants, packaging, cache = (
        draft.manifest.targets[target],
        draft.manifest.packaging,
        quantizer.cache,
    )
    variant = variants[name]
    shipped = get_target(target).load(draft.folder / target, packaging, name)

    def build(graph: Path, folder: Path) -> Runner:
        if isinstance(shipped, LibraryRunner):
            return _host_library(graph, shipped.instruction_set, folder, cache)
        compile_target(
            target, dict.fromkeys(variants, graph), draft.manifest, folder, BuildAids(cache)
        )
        return get_target(target).load(folder, packaging, name)

    with tempfile.TemporaryDirectory() as scratch:
        graphs = {"float_time": draft.folder / FLOAT_GRAPH}
        if variant.raised:
            graphs["raised_time"] = Path(scratch, Path(variant.graph).name)
            quantizer.write(graphs["raised_time"], variant.constraints, "int8")
        others = [build(graph, Path(scratch, field)) for field, graph in graphs.items()]
        own, *times = _fastest([shipped, *others], draft.manifest.model.size)
    ratios = {field: own / other for field, other in zip(graphs, times, strict=True)}
    return variant.model_copy(update=ratios)


def _host_library(graph: Path, instruction_set: str, folder: Path, cache: Cache) -> Runner:
    """A library with the kernels of one instruction set only, which takes seconds to build."""

    def build(empty: Path) -> None:
        from ldrdeploy.codegen.isa import ARCHITECTURES
        from ldrdeploy.codegen.library.linking import link_library
        from ldrdeploy.codegen.library.model import compile_model

        architecture = ARCHITECTURES[HOST_MACHINE]
        wanted = [isa for isa in architecture.instruction_sets if isa.name == instruction_set]
        model = compile_model(load_graph(graph), architecture, wanted)
        link_library(model, "model", "linux", empty / "model.so")

    cache.fill(("host-library", file_record(graph).sha256, instruction_set), folder, build)
    return LibraryRunner(folder / "model.so", "model")


def _fastest(runners: list[Runner], size: tuple[int, int]) -> list[float]:
    """Each runner's best time. They take turns, so that other load on the host affects all."""
    rgb = np.random.default_rng(0).integers(0, 256, (size[1], size[0], 3), np.uint8)
    best, deadline = [np.inf] * len(runners), time.perf_counter() + _SECONDS
    for turn in range(_MOST_ROUNDS):
        if turn >= _FEWEST_ROUNDS and time.perf_counter() > deadline:
            break
        for index, runner in enumerate(runners):
            start = time.perf_counter()
            runner(rgb)
            best[index] = min(best[index], time.perf_counter() - start)
    return best


def _is_no_faster(draft: Draft, variant: Variant) -> bool:
    """A variant with every layer in float is the float build, and needs no such note."""
    if variant.float_time is None or variant.float_time < _NO_FASTER:
        return False
    graph = load_graph(draft.folder / variant.graph)
    return any(map(graph.is_integer, graph.nodes))
