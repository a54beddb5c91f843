"""`release`: every stage, then every gate, then the report."""

import tempfile
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, FIRST_EXCEPTION, Future, wait
from functools import partial
from pathlib import Path
from typing import Any

from ldrdeploy import progress
from ldrdeploy.bench.lab import gate_on_devices, time_locally
from ldrdeploy.devices import get_device
from ldrdeploy.errors import InputError
from ldrdeploy.gates.accuracy import gate_artifact
from ldrdeploy.gates.verdict import Status, Verdict
from ldrdeploy.pipeline import baseline as baselines
from ldrdeploy.pipeline import inputs, schedule, stages, subjects
from ldrdeploy.pipeline.cache import Cache
from ldrdeploy.pipeline.diagnosis import judge_float
from ldrdeploy.pipeline.emulation import check_arm
from ldrdeploy.pipeline.evaluation import Evaluation, Subject
from ldrdeploy.pipeline.folder import REPORT, RESULTS, Release, file_record
from ldrdeploy.pipeline.raised import time_raised
from ldrdeploy.pipeline.schedule import Variants
from ldrdeploy.pipeline.settings import Settings
from ldrdeploy.pipeline.source import Source, read_source
from ldrdeploy.pipeline.staging import Draft, check_destination, drafting
from ldrdeploy.pipeline.verify import find_faults, gate_contents
from ldrdeploy.report.release import release_page
from ldrdeploy.resources import SAMPLE_MODEL
from ldrdeploy.sample import write_sample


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
        with schedule.workers(len(plan)) as compilers, schedule.workers(1) as quantizing:
            pending = schedule.start_quantizing(quantizing, quantizer, plan)
            warnings = quantizing.submit(quantizer.warnings, dataset)
            builds = schedule.start_compiling(compilers, draft, pending, cache)
            _gate_float(draft, source, evaluation, settings, cache)
            for ready in _as_built(builds, one_pass=not evaluation.kept):
                _gate_targets(draft, ready, evaluation, cache)
            draft.add(Verdict(caveats=tuple(warnings.result())))
        variants = {target: builds[target].result() for target in targets}
        draft.record(targets=time_raised(draft, quantizer, variants, cache))
        stages.write_int8_onnx(draft)
        _gate_accuracy(draft, [subjects.int8_onnx_subject(draft.folder)], evaluation)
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


def _gate_float(
    draft: Draft, source: Source, evaluation: Evaluation, settings: Settings, cache: Cache
) -> None:
    record, verdict = judge_float(source.imported, evaluation, settings, cache)
    draft.add(verdict, record)
    if verdict.status == Status.FAIL:
        progress.say("The float model fails, so this release will too:", "red")
        for check in verdict.problems:
            progress.say(f"  {check.message}", "red")


def _as_built(builds: dict[str, Future[Variants]], one_pass: bool) -> Iterator[dict[str, Variants]]:
    """The targets as they are finished; all at once where each pass must decode the frames."""
    waiting = dict(builds)
    while waiting:
        done, _ = wait(
            waiting.values(), return_when=FIRST_EXCEPTION if one_pass else FIRST_COMPLETED
        )
        yield {name: waiting.pop(name).result() for name in list(waiting) if waiting[name] in done}


def _gate_targets(
    draft: Draft, built: dict[str, Variants], evaluation: Evaluation, cache: Cache
) -> None:
    packaging = draft.manifest.packaging
    found = {
        target: subjects.artifact_subjects(draft.folder, packaging, target, variants)
        for target, variants in built.items()
    }
    _gate_accuracy(draft, [subject for own in found.values() for subject in own], evaluation)
    for target, (first, *_) in found.items():
        folder = draft.folder / target
        faults = cache.value(
            ("inspect", first.identity), list[str], partial(find_faults, folder, packaging)
        )
        draft.add(gate_contents(target, faults))
        draft.add(check_arm(folder, packaging.name, first, evaluation, cache))
        progress.say(f"Built and scored {target}.")


def _gate_accuracy(draft: Draft, chosen: list[Subject], evaluation: Evaluation) -> None:
    for record in evaluation.accuracy(chosen):
        draft.add(gate_artifact(record, draft.manifest.limits), record)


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
        faults = [check.message for check in results.verdict.problems]
        untimed = [text for text in results.verdict.caveats if "not measured" in text]
        ungated = "Latency was not gated, which takes a --device."
        draft.add(Verdict(caveats=(*untimed, *faults, ungated)))
        if baseline:
            draft.add(baselines.compare_sizes(candidate, baseline, limits))
    (draft.folder / RESULTS).write_text(results.model_dump_json(), encoding="utf-8")
    (draft.folder / REPORT).write_text(release_page(draft.seal(), results), encoding="utf-8")
