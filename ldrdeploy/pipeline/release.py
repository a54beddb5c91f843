"""`release`: every stage, then every gate, then the report."""

import tempfile
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ldrdeploy.core import progress
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.core.text import encodable
from ldrdeploy.data import Dataset
from ldrdeploy.devices import get_device
from ldrdeploy.gates.accuracy import (
    gate_artifact,
    gate_regression,
    required_of_artifact,
    required_of_float,
    undetectable_losses,
)
from ldrdeploy.gates.results import RELEASE_GATE, failures_of, judge_baseline, judge_run, untimed
from ldrdeploy.measure.artifacts import describe, with_standing
from ldrdeploy.measure.lab import gate_on_devices, time_locally
from ldrdeploy.pipeline import baseline as baselines
from ldrdeploy.pipeline import inputs, schedule, stages, subjects
from ldrdeploy.pipeline.diagnosis import judge_float
from ldrdeploy.pipeline.emulation import check_arm
from ldrdeploy.pipeline.evaluation import Evaluation
from ldrdeploy.pipeline.raised import time_raised
from ldrdeploy.pipeline.settings import Settings
from ldrdeploy.pipeline.source import Source, read_source
from ldrdeploy.pipeline.staging import Draft, check_destination, drafting
from ldrdeploy.pipeline.verify import find_faults, gate_contents
from ldrdeploy.records.accuracy import FLOAT
from ldrdeploy.records.limits import refuse_unchecked
from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.release import RESULTS, Release, file_record
from ldrdeploy.records.results import Results
from ldrdeploy.records.verdict import Requirement, Status, Verdict
from ldrdeploy.report.frame_table import write_frame_table
from ldrdeploy.report.release import release_reports
from ldrdeploy.sample import write_sample
from ldrdeploy.scoring.scorer import Scored
from ldrdeploy.targets import TARGET_NAMES, get_target


def release(model: Path | str, out: Path | str = "release", **flags: Any) -> Release:
    """Build, gate and write a release. `flags` are the fields of `Settings`.

    Bad input raises `InputError`. A failed gate does not raise: see `Release.manifest.verdict`.
    """
    settings = Settings(**flags)
    check_destination(out)
    settings.check_csv(model, out)
    refuse_unchecked(settings.limits.changed, settings.lacking)
    _check_devices(settings)
    cache, targets = Cache(not settings.no_cache), settings.chosen_targets
    calibration, dataset, notes = inputs.read_both(settings)
    source = read_source(model, settings, "release")
    kind = source.manifest.model.kind
    baseline = settings.baseline and baselines.open_baseline(settings.baseline, kind, targets)
    with drafting(out, source.manifest) as draft:
        stages.write_float(draft, source.graph)
        plan = stages.plan_targets(draft, source.graph, targets, cache)
        draft.record(evaluation=inputs.describe(dataset), notes=notes)
        if (method := settings.resize_method) != "bilinear":
            draft.note(f"Every target resizes camera frames by {method}, as they were gated.")
        reference = subjects.float_subject(draft.folder)
        model_record, threshold = draft.manifest.model, settings.limits.jaccard_threshold
        evaluation = Evaluation(
            dataset, model_record, settings.resize_method, reference, cache, threshold
        )
        quantizer = stages.Quantizer(draft, source.graph, calibration, cache)
        # Two parts of one set are alike, though a clip's frames are far more like each other.
        others = dataset if settings.calibration else None
        with schedule.Build(draft, plan, quantizer, others, cache) as build:
            scored = _gate(draft, build, source, evaluation, settings, cache)
            draft.note(*build.warnings.result())
        draft.record(targets=time_raised(draft, quantizer, build.variants(targets), cache))
        if baseline:
            scored += _compare(draft, baseline, evaluation, settings, cache)
        draft.record(verdict=draft.manifest.verdict.requiring(_required(draft.manifest, settings)))
        _write_reports(draft, _measure(draft, baseline or None, evaluation.dataset, settings))
        if settings.csv:
            write_frame_table(Path(settings.csv), scored)
        return draft.publish()


def release_sample(out: Path | str = "release", **flags: Any) -> Release:
    """`release`, on the embedded model and its generated frames."""
    check_destination(out)
    with tempfile.TemporaryDirectory(prefix="ldrdeploy-") as scratch:
        folder, key = Path(scratch, "sample"), ("sample", file_record(SAMPLE_MODEL))
        Cache(not flags.get("no_cache")).fill(key, folder, write_sample)
        flags |= {"data": folder / "labels.csv", "calibration": folder / "calibration"}
        return release(folder / "model.onnx", out, **flags)


def _check_devices(settings: Settings) -> None:
    for name in settings.devices:
        device = get_device(name, settings.access)
        device.check()
        if not set(device.targets) & set(settings.chosen_targets):
            raise InputError(
                f"{name} runs only {' and '.join(device.targets)}; add it as --target."
            )


def _gate(
    draft: Draft,
    build: schedule.Build,
    source: Source,
    evaluation: Evaluation,
    settings: Settings,
    cache: Cache,
) -> list[Scored]:
    """Frames kept in memory score each artifact as it is built. Others are decoded once, last."""
    packaging, found, verdicts = draft.manifest.packaging, {}, {}
    judge = lru_cache(partial(judge_float, source.imported, evaluation, settings, cache))
    if evaluation.kept and (early := judge().verdict).status == Status.FAIL:
        progress.say(f"This release will fail. {early.problems[0].message}", "red")
    for name, variants in build.as_finished():
        own = found[name] = subjects.saved_subjects(draft.folder, packaging, name, variants)
        if evaluation.kept:
            evaluation.run(own)
        if name in TARGET_NAMES:
            folder = draft.folder / name
            inspect = partial(find_faults, folder, packaging)
            faults = cache.value(("inspect", own[0].identity), list[str], inspect)
            arm = check_arm(folder, packaging, own[0], evaluation, cache)
            verdicts[name] = gate_contents(name, faults) + arm
            progress.say(f"Built {name}.")
    names = [*settings.chosen_targets, subjects.ONNX]
    artifacts = [subject for name in names for subject in found[name]]
    records = evaluation.accuracy(artifacts)
    reference, verdict, advice = judge()
    draft.note(*advice)
    draft.record(accuracy=(reference, *records))
    draft.add(verdict, *(gate_artifact(record, settings.limits) for record in records))
    draft.add(*(verdicts[name] for name in settings.chosen_targets), undetectable_losses(records))
    return evaluation.scored([evaluation.reference, *artifacts])


def _compare(
    draft: Draft, baseline: Release, evaluation: Evaluation, settings: Settings, cache: Cache
) -> list[Scored]:
    """Hold the release to `baseline`, and return what that one said of each frame."""
    candidate, limits, record = draft.seal(), settings.limits, describe(baseline)
    draft.record(baseline=record.name)
    draft.add(judge_baseline(record.name, record.status))
    if not settings.devices:  # Each device may have a limit of its own on size.
        draft.add(baselines.compare_sizes(candidate, baseline, limits))
    if not evaluation.dataset.labelled:
        draft.add(Verdict(caveats=("Without labels, accuracy was not held to the baseline's.",)))
        return []
    regressions, scored, notes = baselines.compare_accuracy(candidate, baseline, evaluation, cache)
    draft.record(regressions=regressions)
    draft.note(*notes)
    draft.add(*(gate_regression(name, found, limits) for name, found in regressions.items()))
    return scored


def _required(manifest: Manifest, settings: Settings) -> list[Requirement]:
    """The checks that the request calls for on this host. Those on devices have their own list."""
    limits, labelled, reference = settings.limits, not settings.no_labels, manifest.accuracy[0]
    required = required_of_float(limits, labelled)
    if labelled and manifest.model.kind == "corners" and manifest.verdict.status != Status.FAIL:
        required.append(Requirement("corner-order", FLOAT))
    required += required_of_artifact(f"{subjects.ONNX}/int8", reference, limits)
    for target in settings.chosen_targets:
        required += [Requirement("contents", target)]
        for name in subjects.subject_names(target, get_target(target).variants(manifest.packaging)):
            required += required_of_artifact(name, reference, limits)
            if settings.baseline and labelled:
                required.append(Requirement("max-regression", name))
    return required


def _measure(
    draft: Draft, baseline: Release | None, dataset: Dataset, settings: Settings
) -> Results:
    """Run the devices, or time this host for information, once nothing else runs."""
    candidate = draft.seal()
    if not settings.devices:
        results = time_locally(candidate)
        draft.add(_ungated(results))
        return results
    names, limits = list(settings.devices), settings.limits
    results = gate_on_devices(candidate, baseline, names, dataset, limits, settings.access)
    checks = tuple(check for check in results.verdict.checks if check.gate != RELEASE_GATE)
    draft.add(results.verdict.model_copy(update={"checks": checks}))
    return results


def _write_reports(draft: Draft, results: Results) -> None:
    results.release = with_standing(results.release, draft.manifest)
    results.verdict = judge_run(results)
    (draft.folder / RESULTS).write_text(encodable(results).model_dump_json(), encoding="utf-8")
    for name, text in release_reports(draft.seal(), results).items():
        (draft.folder / name).write_text(encodable(text), encoding="utf-8")


def _ungated(results: Results) -> Verdict:
    """Of a timing that nobody asked to gate, only the caveats, and outputs that were unsound."""
    found = [check for check in results.verdict.problems if check.gate != RELEASE_GATE]
    return failures_of(Verdict(checks=tuple(found))) + Verdict(
        caveats=(
            *untimed([results]),
            *(check.message for check in found if check.status != Status.FAIL),
            "Latency was not gated, which takes a --device.",
        )
    )
