"""The stages of a release, one at a time. Each writes a folder that the next can read."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ldrdeploy.core.cache import Cache
from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.files import is_release
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.tasks import Tasks
from ldrdeploy.data.resize import check_method
from ldrdeploy.graph.storage import load_graph
from ldrdeploy.importer import ModelOptions
from ldrdeploy.pipeline import build, inputs
from ldrdeploy.pipeline.draft import check_destination, drafting
from ldrdeploy.pipeline.inputs import AnyPath
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.manifest import Manifest, Variant
from ldrdeploy.records.release import CALIBRATION_TRACES, FLOAT_GRAPH, Release
from ldrdeploy.targets import chosen_targets

_FROM_CALIBRATION = (
    *("model", "resize", "limits", "precision", "notes", "calibration", "calibration_keys"),
)
"""The fields of a manifest that `compile` carries over. None is a result of a gate."""


def optimize(
    model: AnyPath, out: AnyPath = "optimized", *, model_options: ModelOptions | None = None
) -> Release:
    """Import, simplify and prune an ONNX file."""
    imported, manifest = inputs.read_model(model, model_options, "optimize")
    with drafting(out, manifest) as draft:
        build.write_float(draft, imported.graph)
        return draft.publish()


def calibrate(
    model: AnyPath,
    out: AnyPath = "calibrated",
    *,
    calibration: AnyPath | None = None,
    data: AnyPath | None = None,
    no_labels: bool = False,
    targets: Sequence[str] = (),
    model_options: ModelOptions | None = None,
    resize: str | None = None,
    precision: str = "auto",
    limits: Limits = Limits(),
    packaging: Packaging = Packaging(),
    no_cache: bool = False,
) -> Release:
    """Quantize an ONNX file, or what an earlier stage wrote, once for each target's needs."""
    check_destination(out)
    targets = chosen_targets(targets)
    if calibration is not None:
        dataset = inputs.read_calibration(calibration)
    elif data is not None:
        dataset, _ = inputs.part_frames(inputs.read_data(data, no_labels), None)
    else:
        raise InputError("Name frames to calibrate on, with --calibration; they need no labels.")
    if is_release(model):
        earlier = Release.open(model)
        earlier.require_options(model_options or ModelOptions())
        check_method(resize := resize or earlier.manifest.resize)
        graph = load_graph(earlier.checked(FLOAT_GRAPH))
        manifest = Manifest(stage="calibrate", model=earlier.manifest.model, resize=resize)
    else:
        imported, manifest = inputs.read_model(model, model_options, "calibrate", resize)
        graph = imported.graph
    wanted = build.wanted_variants(graph, packaging, targets)
    with drafting(out, manifest) as draft, Tasks(1) as pool:
        draft.record(precision=precision, limits=limits, packaging=packaging)
        build.write_float(draft, graph, targets)
        quantizer = build.record_calibration(draft, graph, dataset, Cache(not no_cache))
        variants = build.collect(wanted, build.quantize_all(pool, draft.folder, quantizer, wanted))
        draft.record(targets=variants, notes=(*dataset.notes, *quantizer.warnings(None)))
        build.write_int8_onnx(draft.folder, variants)
        return draft.publish()


def compile_saved(
    calibrated: AnyPath,
    out: AnyPath = "compiled",
    targets: Sequence[str] = (),
    no_cache: bool = False,
    *,
    name: str | None = None,
    version: str | None = None,
    java_package: str | None = None,
    min_ios: int | None = None,
    no_refine: bool = False,
    keep_intermediates: AnyPath | None = None,
) -> Release:
    """Build from the quantized models that `calibrate` or `release` saved.

    Targets and packaging choices that are not given stay as they were there.
    """
    saved, aids = Release.open(calibrated), inputs.build_aids(no_cache, keep_intermediates, out)
    if not saved.manifest.targets:
        raise InputError(f"{calibrated} holds no quantized model; run `ldrdeploy calibrate` on it.")
    earlier = saved.manifest.packaging
    if earlier.java_package == Packaging(name=earlier.name).java_package:
        java_package = java_package or ""  # It goes on following the name.
    given: dict[str, Any] = {
        "name": name,
        "version": version,
        "java_package": java_package,
        "min_ios": min_ios,
    }
    given["refine"] = earlier.refine and not no_refine
    packaging = replace(earlier, **{key: one for key, one in given.items() if one is not None})
    graph = load_graph(saved.checked(FLOAT_GRAPH))
    wanted = build.wanted_variants(
        graph, packaging, chosen_targets(targets or saved.manifest.targets)
    )
    variants = {
        target: {variant: _saved_variant(saved, target, rules) for variant, rules in own.items()}
        for target, own in wanted.items()
    }
    carried = {field: getattr(saved.manifest, field) for field in _FROM_CALIBRATION}
    manifest = Manifest(stage="compile", packaging=packaging, targets=variants, **carried)
    with drafting(out, manifest) as draft:
        build.write_float(draft, graph, wanted)
        files = {one.graph for own in variants.values() for one in own.values()} - {FLOAT_GRAPH}
        for file in files | ({CALIBRATION_TRACES} & saved.manifest.files.keys()):
            shutil.copyfile(saved.checked(file), draft.folder / file)
        with Tasks(len(variants)) as pool:
            each = [{target: own} for target, own in variants.items()]
            list(pool.map(lambda one: build.compile_variants(draft, one, aids), each))
        build.write_int8_onnx(draft.folder, variants)
        return draft.publish()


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
