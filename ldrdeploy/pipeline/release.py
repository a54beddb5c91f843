"""`release`: build every artifact, measure it, judge the records, and write the reports."""

import tempfile
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

from ldrdeploy.core import progress
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.core.subject import ONNX_INT8, Subject
from ldrdeploy.core.text import encodable
from ldrdeploy.devices import get_device
from ldrdeploy.devices.contract import Access
from ldrdeploy.gates.accuracy import advice_for
from ldrdeploy.gates.release import judge_float, judge_release, with_standing
from ldrdeploy.importer import ModelOptions
from ldrdeploy.measure import models
from ldrdeploy.measure.accuracy import Evaluation
from ldrdeploy.measure.diagnosis import diagnose
from ldrdeploy.measure.emulation import emulate
from ldrdeploy.measure.job import Request
from ldrdeploy.measure.lab import check_devices
from ldrdeploy.pipeline import build, inputs
from ldrdeploy.pipeline.draft import Draft, check_destination, drafting
from ldrdeploy.pipeline.inputs import AnyPath
from ldrdeploy.pipeline.results import judged, run_on_devices
from ldrdeploy.pipeline.speedup import time_against_float
from ldrdeploy.records.accuracy import Diagnosis
from ldrdeploy.records.limits import Limits, lacks, refuse_unchecked
from ldrdeploy.records.release import Release, file_record
from ldrdeploy.records.results import RESULTS, Results
from ldrdeploy.records.verdict import Status
from ldrdeploy.report.frame_table import write_frame_table
from ldrdeploy.report.release import release_reports
from ldrdeploy.sample import write_sample
from ldrdeploy.scoring.scorer import Scored
from ldrdeploy.targets import chosen_targets, get_target


def release(
    model: AnyPath,
    out: AnyPath = "release",
    *,
    data: AnyPath | None = None,
    calibration: AnyPath | None = None,
    no_labels: bool = False,
    labels_by_position: bool = False,
    targets: Sequence[str] = (),
    model_options: ModelOptions | None = None,
    resize: str | None = None,
    precision: str = "auto",
    no_refine: bool = False,
    packaging: Packaging = Packaging(),
    limits: Limits = Limits(),
    baseline: AnyPath | None = None,
    devices: Sequence[str] = (),
    access: Access = Access(),
    csv: AnyPath | None = None,
    no_cache: bool = False,
    keep_intermediates: AnyPath | None = None,
) -> Release:
    """Build, gate and write a release. Each keyword is the flag of the same name.

    Bad input raises `InputError`. A failed gate does not raise: see `Release.manifest.verdict`.
    """
    packaging = replace(packaging, refine=packaging.refine and not no_refine)
    check_destination(out)
    inputs.check_extra_file(csv, out, (model, data, calibration))
    refuse_unchecked(limits.changed, lacks(labels=not no_labels, baseline=baseline, device=devices))
    targets, aids = chosen_targets(targets), inputs.build_aids(no_cache, keep_intermediates, out)
    check_devices([get_device(name, access) for name in devices], targets)
    earlier = _open_baseline(baseline, targets) if baseline else None
    calibrating, gating = inputs.part_frames(inputs.read_data(data, no_labels), calibration)
    imported, manifest = inputs.read_model(model, model_options, "release", resize)
    if earlier and (kind := earlier.manifest.model.kind) != manifest.model.kind:
        raise InputError(f"--baseline returns {kind} and this model {manifest.model.kind}.")
    wanted, store = build.wanted_variants(imported.graph, packaging, targets), Cache(not no_cache)

    with drafting(out, manifest) as draft:
        draft.record(packaging=packaging, limits=limits, precision=precision)
        draft.record(labels_by_position=labels_by_position, evaluation=inputs.describe(gating))
        refined = packaging.refine and gating.labelled
        requested = (models.subjects(target, wanted[target], refined) for target in targets)
        draft.record(requested=(*chain(*requested), ONNX_INT8))
        draft.note(*gating.notes, *calibrating.notes)
        if manifest.resize != "bilinear":
            draft.note(f"Every target resizes camera frames by {resize}, as they were gated.")
        build.write_float(draft, imported.graph, targets)
        quantizer = build.record_calibration(draft, imported.graph, calibrating, store)
        reference = models.onnx_model(draft.folder)
        evaluation = Evaluation(gating, draft.manifest, reference, store, limits.jaccard_threshold)
        # Frames that were split from one set are alike, so only separate sets are compared.
        others = gating if calibration else None
        with build.building(draft, wanted, quantizer, others, aids) as finished:
            diagnosis = cache(partial(diagnose, imported, evaluation, labels_by_position))
            scored = _measure_on_host(draft, finished, evaluation, diagnosis)
        time_against_float(draft, quantizer)
        if earlier:
            scored += _compare(draft, earlier, evaluation)
        results = _measure_on_devices(draft.seal(), earlier, evaluation, devices, access)
        draft.record(verdict=judge_release(draft.manifest, results))
        if all(check.gate != "preprocessing" for check in draft.manifest.verdict.checks):
            draft.note(*filter(None, [advice_for(draft.manifest.diagnosis)]))
        _write_reports(draft, judged(results, draft.manifest, earlier))
        if csv:
            write_frame_table(Path(csv), scored)
        return draft.publish()


def release_sample(out: AnyPath = "release", **flags: Any) -> Release:
    """`release` with these keywords, on the embedded model and its generated frames."""
    check_destination(out)
    with tempfile.TemporaryDirectory(prefix="ldrdeploy-") as scratch:
        folder, key = Path(scratch, "sample"), ("sample", file_record(SAMPLE_MODEL))
        Cache(not flags.get("no_cache")).fill(key, folder, write_sample)
        flags |= {"data": folder / "labels.csv", "calibration": folder / "calibration"}
        return release(folder / "model.onnx", out, **flags)


def _open_baseline(path: AnyPath, targets: list[str]) -> Release:
    baseline = Release.open_baseline(path)
    if not models.artifacts(baseline, baseline.manifest.targets.keys() & targets):
        raise InputError(f"--baseline {path} has none of the targets {', '.join(targets)}.")
    return baseline


def _measure_on_host(
    draft: Draft,
    finished: Iterable[str],
    evaluation: Evaluation,
    diagnosis: Callable[[], Diagnosis],
) -> list[Scored]:
    """Score, inspect and emulate each folder of the draft as it is finished.

    Frames that are too many to keep in memory are decoded only once, after the last folder.
    """
    manifest, reference = draft.manifest, evaluation.reference
    if evaluation.in_memory:
        early = judge_float(evaluation.accuracy([reference])[0], diagnosis(), manifest.limits)
        if early.status == Status.FAIL:
            progress.say(f"This release will fail. {early.problems[0].message}", "red")
    found: dict[Subject, models.Model] = {}
    faults, emulations = {}, {}
    for name in finished:
        if name == ONNX_INT8.target:
            own = [models.onnx_model(draft.folder, ONNX_INT8)]
        else:
            variants = (s for s in manifest.requested if (s.target, s.entry) == (name, "model"))
            artifacts = [models.artifact(draft.folder, manifest, one) for one in variants]
            own = models.on_host(artifacts, evaluation.dataset.labelled)
            inspect = partial(get_target(name).inspect, draft.folder / name, manifest.packaging)
            faults[name] = evaluation.cache.value(("inspect", own[0].identity), list[str], inspect)
            emulations[name] = [one for each in artifacts for one in emulate(each, evaluation)]
            progress.say(f"Built {name}.")
        found |= {model.subject: model for model in own}
        if evaluation.in_memory:
            evaluation.run(own)
    everything = [reference, *(found[subject] for subject in manifest.requested)]
    accuracy, targets = evaluation.accuracy(everything), chosen_targets(faults)
    draft.record(accuracy=tuple(accuracy), diagnosis=diagnosis())
    draft.record(refinements=evaluation.refinements(everything))
    draft.record(faults={name: faults[name] for name in targets})
    draft.record(emulations=tuple(one for name in targets for one in emulations[name]))
    return evaluation.scored(everything)


def _compare(draft: Draft, baseline: Release, evaluation: Evaluation) -> list[Scored]:
    """Record what each artifact loses against `baseline`, and return the baseline's answers.

    An artifact that the baseline lacks is compared with the baseline's float model.
    """
    draft.record(baseline=with_standing(baseline.record, baseline.manifest))
    if not evaluation.dataset.labelled:
        return []
    ours, theirs = evaluation.beside(baseline)
    draft.note(*ours.dataset.notes)
    targets = draft.manifest.targets.keys()
    saved = models.on_host(
        models.artifacts(baseline, targets & baseline.manifest.targets.keys()), True
    )
    counterparts = {model.subject: model for model in saved}
    candidates = models.on_host(models.artifacts(draft.seal(), targets), True)
    ours.run(candidates)  # All of them share one pass over the frames, as do the baseline's.
    theirs.run(saved)
    regressions, scored = {}, []
    for model in candidates:
        other = counterparts.get(model.subject)
        if not other and model.subject.entry == "refined":
            other = counterparts.get(models.unrefined(model.subject))
        if not other:
            draft.note(f"The baseline has no {model.subject}, so its float model stood in.")
            other = theirs.reference
        regressions[model.subject] = ours.regression(model, theirs, other)
        ((predictions, *_),), (own,) = theirs.run([other]), ours.scored([model])
        scored.append(Scored(f"baseline of {model.subject}", own.scorer, predictions))
    if baseline.manifest.packaging.refine and not draft.manifest.packaging.refine:
        draft.note("The baseline refines its corners, and was compared without that.")
    draft.record(regressions=regressions)
    return scored


def _measure_on_devices(
    candidate: Release,
    baseline: Release | None,
    evaluation: Evaluation,
    devices: Sequence[str],
    access: Access,
) -> Results:
    """Gate on `devices`. Without any, time whatever this host runs, for information only."""
    if devices:
        dataset, limits = replace(evaluation.dataset, notes=()), candidate.manifest.limits
        return run_on_devices(
            Request("gate", candidate, baseline, dataset, limits), devices, access
        )
    runs_here = candidate.manifest.targets.keys() & get_device("local").targets
    request = Request("bench", candidate, quick=True)
    return run_on_devices(request, ["local"] if runs_here else [], Access(wait=30))


def _write_reports(draft: Draft, results: Results) -> None:
    (draft.folder / RESULTS).write_text(encodable(results).model_dump_json(), encoding="utf-8")
    for name, text in release_reports(draft.seal(), results).items():
        (draft.folder / name).write_text(encodable(text), encoding="utf-8")
