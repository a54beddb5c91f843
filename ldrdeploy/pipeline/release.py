"""`release`: every stage, then every gate, then the report."""

import tempfile
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ldrdeploy import progress
from ldrdeploy.bench.lab import gate_on_devices, time_locally
from ldrdeploy.bench.records import Results
from ldrdeploy.devices import get_device
from ldrdeploy.errors import InputError
from ldrdeploy.gates.accuracy import gate_artifact
from ldrdeploy.gates.results import untimed
from ldrdeploy.gates.verdict import Status, Verdict
from ldrdeploy.pipeline import baseline as baselines
from ldrdeploy.pipeline import inputs, schedule, stages, subjects
from ldrdeploy.pipeline.cache import Cache
from ldrdeploy.pipeline.diagnosis import judge_float
from ldrdeploy.pipeline.emulation import check_arm
from ldrdeploy.pipeline.evaluation import Evaluation
from ldrdeploy.pipeline.folder import REPORT, RESULTS, Release, file_record
from ldrdeploy.pipeline.raised import time_raised
from ldrdeploy.pipeline.settings import Settings
from ldrdeploy.pipeline.source import Source, read_source
from ldrdeploy.pipeline.staging import Draft, check_destination, drafting
from ldrdeploy.pipeline.verify import find_faults, gate_contents
from ldrdeploy.report.release import release_page
from ldrdeploy.resources import SAMPLE_MODEL
from ldrdeploy.sample import write_sample
from ldrdeploy.targets import TARGET_NAMES


def release(model: Path | str, out: Path | str = "release", **flags: Any) -> Release:
    """Build, gate and write a release. `flags` are the fields of `Settings`.

    Bad input raises `InputError`. A failed gate does not raise: see `Release.manifest.verdict`.
    """
    settings = Settings(**flags)
    check_destination(out)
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
        reference = subjects.float_subject(draft.folder)
        evaluation = Evaluation(dataset, draft.manifest.model, settings.resize, reference, cache)
        quantizer = stages.Quantizer(draft, source.graph, calibration, cache)
        # Two parts of one set are alike, though a clip's frames are far more like each other.
        others = dataset if settings.calibration else None
        with schedule.Build(draft, plan, quantizer, others, cache) as build:
            _gate(draft, build, source, evaluation, settings, cache)
            draft.note(*build.warnings.result())
        draft.record(targets=time_raised(draft, quantizer, build.variants(targets), cache))
        _measure(draft, baseline or None, evaluation, settings, cache)
        return draft.publish()


def release_sample(out: Path | str = "release", **flags: Any) -> Release:
    """`release`, on the embedded model and its generated frames."""
    check_destination(out)
    with tempfile.TemporaryDirectory(prefix="ldrdeploy-") as scratch:
        folder, key = Path(scratch, "sample"), ("sample", file_record(SAMPLE_MODEL))
        Cache(not flags.get("no_cache")).fill(key, folder, partial(write_sample, folder))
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
    if settings.limits.max_latency_ms is not None and not settings.devices:
        raise InputError("--max-latency-ms needs a --device to measure on, such as local.")


def _gate(
    draft: Draft,
    build: schedule.Build,
    source: Source,
    evaluation: Evaluation,
    settings: Settings,
    cache: Cache,
) -> None:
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
    records = evaluation.accuracy([subject for name in names for subject in found[name]])
    reference, verdict, advice = judge()
    draft.note(*advice)
    draft.record(accuracy=(reference, *records))
    draft.add(verdict, *(gate_artifact(record, settings.limits) for record in records))
    draft.add(*(verdicts[name] for name in settings.chosen_targets))


def _measure(
    draft: Draft, baseline: Release | None, evaluation: Evaluation, settings: Settings, cache: Cache
) -> None:
    """Compare and time once nothing else runs, and write it all up."""
    candidate, limits = draft.seal(), settings.limits
    if baseline:
        draft.add(baselines.compare_accuracy(candidate, baseline, evaluation, limits, cache))
    if settings.devices:
        names, dataset = list(settings.devices), evaluation.dataset
        results = gate_on_devices(candidate, baseline, names, dataset, limits, settings.access)
        draft.add(results.verdict)
    else:
        results = time_locally(candidate)
        draft.add(_ungated(results))
        if baseline:
            draft.add(baselines.compare_sizes(candidate, baseline, limits))
    (draft.folder / RESULTS).write_text(results.model_dump_json(), encoding="utf-8")
    (draft.folder / REPORT).write_text(release_page(draft.seal(), results), encoding="utf-8")


def _ungated(results: Results) -> Verdict:
    """Of a timing that nobody asked to gate, only the caveats."""
    return Verdict(
        caveats=(
            *untimed([results]),
            *(check.message for check in results.verdict.problems),
            "Latency was not gated, which takes a --device.",
        )
    )
