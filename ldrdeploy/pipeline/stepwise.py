"""The stages of a release, one at a time. Each writes a folder that the next can read."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from ldrdeploy import quantize
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.files import is_release
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.versions import tool_versions
from ldrdeploy.graph import Graph
from ldrdeploy.pipeline import inputs, stages
from ldrdeploy.pipeline.settings import Settings
from ldrdeploy.pipeline.source import read_source
from ldrdeploy.pipeline.staging import check_destination, drafting
from ldrdeploy.quantize import Constraints
from ldrdeploy.records.manifest import Manifest, Variant
from ldrdeploy.records.release import CALIBRATION_TRACES, FLOAT_GRAPH, Release


def optimize(model: Path | str, out: Path | str = "optimized", **flags: Any) -> Release:
    """Import, simplify and prune. `flags`, here and below, are the fields of `Settings`."""
    source = read_source(model, Settings(**flags), "optimize")
    with drafting(out, source.manifest) as draft:
        stages.write_float(draft, source.graph)
        return draft.publish()


def calibrate(model: Path | str, out: Path | str = "calibrated", **flags: Any) -> Release:
    """Quantize an ONNX file, or what an earlier stage wrote, once for each target's needs."""
    settings = Settings(**flags)
    check_destination(out)
    cache, dataset = Cache(not settings.no_cache), inputs.read_calibration(settings)
    graph, manifest = _float_model(model, settings)
    with drafting(out, manifest) as draft:
        stages.write_float(draft, graph)
        plan = stages.plan_targets(draft, graph, settings.chosen_targets, cache)
        quantizer = stages.Quantizer(draft, graph, dataset, cache)
        models = {form: quantizer.variant(n, form) for form, n in stages.model_names(plan).items()}
        targets = {
            target: {name: models[form] for name, form in plan[target].items()}
            for target in settings.chosen_targets
        }
        draft.record(targets=targets, notes=(*dataset.notes, *quantizer.warnings(None)))
        stages.write_int8_onnx(draft, draft.manifest.targets)
        return draft.publish()


def compile_saved(
    calibrated: Path | str,
    out: Path | str = "compiled",
    targets: tuple[str, ...] = (),
    no_cache: bool = False,
    **packaging: Any,
) -> Release:
    """Build from the quantized models that `calibrate` or `release` saved.

    `packaging` holds the fields of `Packaging` that are to differ from the saved ones.
    """
    saved, cache = Release.open(calibrated), Cache(not no_cache)
    if not saved.manifest.targets:
        raise InputError(f"{calibrated} holds no quantized model; run `ldrdeploy calibrate` on it.")
    earlier = saved.manifest.packaging
    if earlier.java_package == Packaging(name=earlier.name).java_package:
        packaging = {"java_package": ""} | packaging  # It goes on following the name.
    judged = ("format", "verdict", "accuracy", "evaluation", "baseline", "regressions")
    changes = {name: Manifest.model_fields[name].default for name in judged} | {"stage": "compile"}
    with drafting(out, saved.manifest.model_copy(update=changes)) as draft:
        graph = saved.graph()
        draft.record(packaging=replace(earlier, **packaging), versions=tool_versions())
        stages.write_float(draft, graph)
        plan = stages.plan_targets(draft, graph, list(targets or saved.manifest.targets), cache)
        found = {
            target: {name: _saved_variant(saved, target, form) for name, form in own.items()}
            for target, own in plan.items()
        }
        graphs = {one.graph for own in found.values() for one in own.values()} - {FLOAT_GRAPH}
        for name in graphs | ({CALIBRATION_TRACES} & saved.manifest.files.keys()):
            shutil.copyfile(saved.checked(name), draft.folder / name)
        compiler = stages.Compiler(draft.manifest.packaging, cache, draft.manifest.resize)
        with ThreadPoolExecutor(len(found)) as pool:
            list(pool.map(partial(compiler.compile_into, draft), found, found.values()))
        draft.record(targets=found)
        stages.write_int8_onnx(draft, draft.manifest.targets)
        return draft.publish()


def _float_model(model: Path | str, settings: Settings) -> tuple[Graph, Manifest]:
    if not is_release(model):
        source = read_source(model, settings, "calibrate")
        return source.graph, source.manifest
    earlier = Release.open(model)
    earlier.require_options(settings.model_options)
    quantize.forced_float_layers(graph := earlier.graph(), settings.precision)
    # `optimize` does not resize, so only a later stage has a method to hand on.
    if earlier.manifest.stage != "optimize" and not settings.resize:
        settings = replace(settings, resize=earlier.manifest.resize)
    return graph, settings.manifest(earlier.manifest.model, "calibrate")


def _saved_variant(saved: Release, target: str, constraints: Constraints) -> Variant:
    if constraints.weights == "float":
        return Variant(graph=FLOAT_GRAPH, constraints=constraints)
    for variants in saved.manifest.targets.values():
        for variant in variants.values():
            if variant.constraints == constraints:
                return variant.model_copy(update={"raised_time": None, "float_time": None})
    raise InputError(
        f"{saved.folder} was not calibrated for what {target} needs with these flags; run "
        "`ldrdeploy calibrate` with them."
    )
