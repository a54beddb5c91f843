"""The verdict on a release: when it is built, and whenever it is verified later."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from ldrdeploy.core.subject import FLOAT, ONNX_INT8, Subject
from ldrdeploy.gates import accuracy
from ldrdeploy.gates.accuracy import MIN_FRAMES
from ldrdeploy.gates.results import RELEASE_GATE, failures_of, gate_baseline, judge_run, untimed
from ldrdeploy.records.accuracy import NO_DOCUMENT, Accuracy, Diagnosis, Emulation
from ldrdeploy.records.limits import MAX_EXCESS, Limits
from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.results import ReleaseRecord, Results
from ldrdeploy.records.verdict import Requirement, Status, Verdict

_MISREAD = 0.1
"""A model that other flags improve by more than this does not pass, even above its floor."""


def judge_release(manifest: Manifest, results: Results) -> Verdict:
    """The verdict that the records in a new release's manifest and results add up to."""
    (reference, *artifacts), limits = manifest.accuracy, manifest.limits
    verdict = judge_float(reference, manifest.diagnosis, limits)
    verdict = sum((accuracy.gate_artifact(record, limits) for record in artifacts), verdict)
    for target, faults in manifest.faults.items():
        verdict += gate_contents(target, faults)
    for subject, runs in groupby(manifest.emulations, lambda one: one.subject):
        verdict += _gate_emulations(str(subject), list(runs))
    for subject, refinement in manifest.refinements.items():
        verdict += accuracy.gate_refinement(subject, refinement, limits)
    if manifest.packaging.refine and not reference.labelled:
        verdict += Verdict(caveats=("Without labels, refinement of the corners was not checked.",))
    for subject, regression in manifest.regressions.items():
        verdict += accuracy.gate_regression(subject, regression, limits)
    verdict += accuracy.undetectable_losses(artifacts) + _on_devices(results)
    if manifest.baseline and results.command != "gate":  # Otherwise the devices' verdict has it.
        each = [limits] * len(results.release.artifacts)
        verdict += gate_baseline(results.release, manifest.baseline, each, reference.labelled)

    required = [Requirement("contents", target) for target in manifest.targets]
    for subject in manifest.requested:
        required += accuracy.required_of_artifact(subject, reference, limits)
        if manifest.baseline and reference.labelled and subject != ONNX_INT8:
            required.append(Requirement("max-regression", str(subject)))
    return verdict.requiring(required)


def judge_float(record: Accuracy, diagnosis: Diagnosis, limits: Limits) -> Verdict:
    """The float model against the labels. Where its flags look wrong, that is said first."""
    verdict = accuracy.gate_float(record, limits)
    required = accuracy.required_of_float(limits, record.labelled)
    floor = record.jaccard.at_least(limits.min_jaccard)
    if diagnosis.advice and (floor != Status.PASS or diagnosis.gain > _MISREAD):
        status = Status.FAIL if floor == Status.FAIL else Status.UNDECIDED
        advice = accuracy.advice_for(diagnosis)
        verdict = Verdict.of("preprocessing", str(FLOAT), status, advice) + verdict
    # A corner order read from a model that is fed wrongly may itself be wrong.
    if diagnosis.orientation and not (diagnosis.advice and floor == Status.FAIL):
        verdict += accuracy.gate_orientation(diagnosis.orientation)
    if record.labelled and record.metric == "Jaccard" and floor != Status.FAIL:
        required.append(Requirement("corner-order", str(FLOAT)))
    return verdict.requiring(required)


def gate_contents(target: str, faults: Sequence[str]) -> Verdict:
    return _faultless("contents", target, faults, "Inspecting its files found no fault.")


def gate_files(changes: Sequence[str], count: int) -> Verdict:
    return _faultless("files", "release", changes, f"All {count} files are unchanged.")


def gate_history(manifest: Manifest, later: Sequence[Results]) -> Verdict:
    """A stored release's own verdict, with those of the `later` runs on devices."""
    if manifest.stage != "release":
        ungated = f"It was written by `ldrdeploy {manifest.stage}`, which gates nothing."
        return Verdict.of("gated", "release", Status.FAIL, ungated)
    verdict = standing(manifest)
    for results in later:
        known = results.model_copy(update={"release": with_standing(results.release, manifest)})
        verdict += judge_run(known) if known.command == "gate" else failures_of(judge_run(known))
    return verdict


def gate_device_runs(manifest: Manifest, merged: Sequence[Results]) -> Verdict:
    """An emulator is no device. This host is one, for the targets that it runs natively."""
    ran = {
        run.target
        for results in merged
        for device in results.devices
        if device.info and device.info.provenance in ("device", "host")
        for run in device.runs
        if run.outputs == "sound" and not run.fault
    }
    verdict = Verdict()
    for target in manifest.targets:
        faults = [] if target in ran else ["No device has run it; pass a `gate`'s as --results."]
        verdict += _faultless("require-device", target, faults, "A device has run it.")
    return verdict


def with_standing(record: ReleaseRecord, manifest: Manifest) -> ReleaseRecord:
    """`record`, saying whether the release passed its own gates."""
    if manifest.stage != "release":
        return record.model_copy(update={"status": Status.UNGATED})
    verdict = standing(manifest)
    problem = "".join(f"{one.subject}, {one.gate}: {one.message}" for one in verdict.problems[:1])
    return record.model_copy(update={"status": verdict.status, "problem": problem})


def standing(manifest: Manifest) -> Verdict:
    """The release's own verdict.

    Format 1 was judged by rules that could pass wrongly. Its pass stands, unless the figures that
    it stored show that it may be one of those cases.
    """
    verdict = manifest.verdict
    if manifest.format > 1 or not manifest.passed:
        return verdict
    for subject, doubt in _doubts(manifest):
        message = f"ldrdeploy 0.1 passed it, but {doubt}. Release it again."
        verdict += Verdict.of("earlier-rules", str(subject), Status.UNDECIDED, message)
    caveat = "ldrdeploy 0.1 gated this release, and did not look for repeats among its frames."
    return verdict + Verdict(caveats=(caveat,))


def _doubts(manifest: Manifest) -> Iterator[tuple[Subject, str]]:
    limits = manifest.limits
    if manifest.resize != "bilinear":
        for target in sorted({"ios", "openvino"}.intersection(manifest.targets)):
            yield (
                Subject(target),
                f"it was gated with --resize {manifest.resize} and resizes bilinearly",
            )
    for record in manifest.accuracy:
        documents, score, drop = _on_documents(record)
        if record.subject == FLOAT and documents < MIN_FRAMES:
            yield FLOAT, f"only {documents} of its frames have a document"
        elif record.subject == FLOAT and record.labelled and score < limits.min_jaccard:
            yield FLOAT, f"it scores {score:.4f} on the frames that have a document"
        elif drop > limits.max_drop:
            yield record.subject, f"it loses {drop:.4f} on the frames that have a document"
        for gate, found in record.mistakes.items():
            if (excess := found.frames - found.float_frames) > MAX_EXCESS * max(documents, 1):
                yield record.subject, f"it errs in {gate} on {excess} more frames than float"


def _on_documents(record: Accuracy) -> tuple[int, float, float]:
    """The count, mean score and mean drop of the frames with a document, from the class rows."""
    rows = [row for row in record.classes if row.name != NO_DOCUMENT]
    if not rows:
        return record.frames, record.jaccard.value, record.drop.value
    count = sum(row.frames for row in rows)
    score = sum(row.jaccard * row.frames for row in rows) / count
    return count, score, sum(row.drop.value * row.frames for row in rows) / count


def _on_devices(results: Results) -> Verdict:
    """What devices add to a release's verdict. A timing that nobody asked to gate can only fail it,
    by showing that an artifact's outputs are unsound."""
    release = results.release.model_copy(update={"status": Status.PASS})
    found = judge_run(results.model_copy(update={"release": release}))
    checks = tuple(check for check in found.checks if check.gate != RELEASE_GATE)
    if results.command == "gate":
        return Verdict(checks=checks, caveats=found.caveats)
    doubts = (check.message for check in checks if check.status == Status.UNDECIDED)
    caveats = (*untimed([results]), *doubts, "Latency was not gated, which takes a --device.")
    return failures_of(found) + Verdict(caveats=caveats)


def _gate_emulations(subject: str, runs: Sequence[Emulation]) -> Verdict:
    """One library, on an emulated CPU for each of its instruction sets."""
    if not any(run.ran or run.fault for run in runs):
        return Verdict(
            caveats=(f"{subject} was not run, since QEMU (qemu-user) is not installed.",)
        )
    unequal = [run for run in runs if run.ran and not run.equal]
    untested = [run for run in runs if run.ran != run.expected]
    frames = max(run.frames for run in runs)
    if untested and not unequal:
        run = untested[0]
        other = f"As {run.cpu} it ran {run.ran}, so its {run.expected} kernels were not tested."
        return Verdict.of("arm", subject, Status.UNDECIDED, run.fault or other)
    message = (
        f"Under QEMU with {', '.join(run.ran for run in unequal or runs)}, its outputs on {frames} "
        f"frames {'differ from' if unequal else 'equal'} those of the library scored on this host."
    )
    verdict = Verdict.of("arm", subject, Status.FAIL if unequal else Status.PASS, message)
    return verdict + Verdict(
        caveats=(f"ARM libraries ran on an emulator, on {frames} frames each.",)
    )


def _faultless(gate: str, subject: str, faults: Sequence[str], otherwise: str) -> Verdict:
    """A failure for each of `faults`, or one pass."""
    status = Status.FAIL if faults else Status.PASS
    return sum((Verdict.of(gate, subject, status, one) for one in faults or [otherwise]), Verdict())
