"""One verdict from the results of any number of devices and hosts."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from ldrdeploy.core.errors import InputError
from ldrdeploy.gates.accuracy import (
    gate_artifact,
    gate_float,
    gate_regression,
    required_of_artifact,
    required_of_float,
    undetectable_losses,
)
from ldrdeploy.gates.latency import gate_latency
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.results import DeviceResults, ReleaseRecord, Results, Run
from ldrdeploy.records.verdict import Check, Interval, Requirement, Status, Verdict

RELEASE_GATE = "release"
"""The check that a release passed the gates of the run that built it."""


def judge(merged: Sequence[Results], required: Sequence[str] = ()) -> Verdict:
    """The verdict of `gate`. Every measurement counts, so that a second try cannot hide a failure.

    Results of `bench`, and a release's own timings, can fail it. They never make it pass, and do
    not stand for a device that is `required`.
    """
    _require_same_artifacts(merged)
    verdict = Verdict()
    for results, found in zip(merged, _judge_each(merged), strict=True):
        verdict += found if results.command == "gate" else failures_of(found)
    gates = [results for results in merged if results.command == "gate"]
    if not gates:
        cause = "these results only hold timings from `bench` or `release`; run `gate` on a device"
        verdict = verdict.requiring([Requirement("gated", "results")], cause)
    gated = {device.name for results in gates for device in results.devices}
    for name in required:
        if name not in gated:
            message = "No results of `gate` came from it."
            verdict += Verdict.of("require", name, Status.UNDECIDED, message)
    scored = (run.accuracy for results in gates for run in results.runs if run.accuracy)
    return verdict + undetectable_losses(scored) + Verdict(caveats=untimed(merged))


def judge_run(results: Results) -> Verdict:
    """The verdict of the one `gate` or `bench` that wrote `results`."""
    if results.command == "gate":
        return judge([results])
    (verdict,) = _judge_each([results])
    scored = (run.accuracy for run in results.runs if run.accuracy)
    gated = results.data is not None and results.release.status == Status.PASS
    return verdict + undetectable_losses(scored) + Verdict(caveats=untimed([results]), gated=gated)


def failures_of(verdict: Verdict) -> Verdict:
    return Verdict(checks=tuple(one for one in verdict.checks if one.status == Status.FAIL))


def untimed(merged: Sequence[Results]) -> tuple[str, ...]:
    """A caveat for each target that no device timed."""
    ran = {run.target for results in merged for run in results.runs if run.timings}
    targets = dict.fromkeys(target for one in merged for target in one.release.artifacts)
    return tuple(
        f"The latency of {one} was not measured on any device." for one in targets if one not in ran
    )


def label_devices(merged: Sequence[Results]) -> Iterator[tuple[str, Results, DeviceResults]]:
    """Each device under a name of its own, since every host of a CI matrix is `local`."""
    total = Counter(device.name for results in merged for device in results.devices)
    seen: Counter[str] = Counter()
    for results in merged:
        for device in results.devices:
            seen[device.name] += 1
            number = f" #{seen[device.name]}" if total[device.name] > 1 else ""
            yield device.name + number, results, device


def _require_same_artifacts(merged: Sequence[Results]) -> None:
    for role in ("release", "baseline"):
        records = [record for results in merged if (record := getattr(results, role))]
        if other := next(
            (one for one in records if one.fingerprint != records[0].fingerprint), None
        ):
            raise InputError(
                f"These results are of different {role}s, {records[0].name} and {other.name}, "
                "so they make no one verdict. `ldrdeploy compare` sets them side by side."
            )


def _judge_each(merged: Sequence[Results]) -> Iterator[Verdict]:
    """A verdict for each of `merged`, with intervals as wide as all of them together call for."""
    labelled = list(label_devices(merged))
    comparisons = sum(
        len(_latency_gates(results, device.name))
        for _, results, device in labelled
        for run in device.runs
        if run.gated and run.timings
    )
    for results in merged:
        verdict = _judge_release(results, [device for *_, device in labelled])
        for label, _, device in (entry for entry in labelled if entry[1] is results):
            verdict += _judge_device(label, results, device, comparisons)
        absent = set(results.requested) - {device.name for device in results.devices}
        yield verdict.requiring(Requirement("device", name) for name in sorted(absent))


def _judge_release(results: Results, devices: Sequence[DeviceResults]) -> Verdict:
    """What does not depend on a device: the release's own verdict, its float model and its size."""
    verdict, reference = _judge_standing(results.release, results.command), results.reference
    if reference:
        verdict += gate_float(reference, results.limits)
    if results.data is None:
        verdict += Verdict(caveats=("Accuracy was not checked on devices: no frames were given.",))
    else:
        verdict = verdict.requiring(required_of_float(results.limits, _has_labels(results)))
    if not results.baseline:
        alone = "There is no baseline, so slowdown, regression and size were not checked."
        return verdict + Verdict(caveats=(alone,) if results.command == "gate" else ())
    limits_by_target: dict[str, Limits] = {}
    for device in devices:  # Where devices have limits of their own on size, the strictest holds.
        own = results.limits.for_device(device.name)
        for target in {run.target for run in device.runs}:
            pair = own, limits_by_target.get(target, own)
            limits_by_target[target] = min(pair, key=lambda limits: limits.max_size_growth)
    limits = [limits_by_target.get(target, results.limits) for target in results.release.artifacts]
    return verdict + gate_baseline(results.release, results.baseline, limits, _has_labels(results))


def gate_baseline(
    release: ReleaseRecord, baseline: ReleaseRecord, limits: Sequence[Limits], labelled: bool
) -> Verdict:
    """The size of each target under its `limits`, and what else a comparison has to say."""
    checks, caveats = [], []
    if baseline.status != Status.PASS:
        caveats.append(f"The baseline, {baseline.name}, is not known to have passed its own gates.")
    if not labelled:
        caveats.append("Without labels, accuracy was not held to the baseline's.")
    for (target, artifact), own in zip(release.artifacts.items(), limits, strict=True):
        if earlier := baseline.artifacts.get(target):
            checks.append(_size_check(target, artifact.bytes, earlier.bytes, own.max_size_growth))
        else:
            caveats.append(f"The baseline has no {target} artifact to compare sizes with.")
    return Verdict(checks=tuple(checks), caveats=tuple(caveats))


def _size_check(target: str, size: int, baseline_size: int, limit: float) -> Check:
    growth = (size - baseline_size) / baseline_size
    measured = Interval(value=growth, low=growth, high=growth)
    status = measured.at_most(limit)
    message = (
        f"It takes {size:,} bytes, {growth:+.1%} against the baseline, "
        f"{'over' if status == Status.FAIL else 'within'} the limit of {100 * limit:g}%."
    )
    return Check(
        gate="max-size-growth",
        subject=target,
        status=status,
        message=message,
        measured=measured,
        limit=limit,
    )


def _judge_standing(release: ReleaseRecord, command: str) -> Verdict:
    """No measurement on a device makes up for what a release did not pass when it was built."""
    message = {
        Status.PASS: "It passed its own gates when it was built.",
        Status.FAIL: f"It FAILED its own gates when it was built. {release.problem}",
        Status.UNDECIDED: f"It is not shown to have passed its own gates. {release.problem}",
        Status.UNGATED: "It has been through no gate; build it with `ldrdeploy release`.",
        None: "These results are from ldrdeploy 0.1, which did not record whether the release had "
        "passed its own gates. Measure again, or pass them to `verify` as --results.",
    }[release.status].strip()
    if release.status in (Status.PASS, Status.FAIL):
        return Verdict.of(RELEASE_GATE, release.name, release.status, message)
    if command == "gate":
        return Verdict.of(RELEASE_GATE, release.name, Status.UNDECIDED, message)
    return Verdict(caveats=(f"{release.name}: {message}",))


def _judge_device(label: str, results: Results, device: DeviceResults, comparisons: int) -> Verdict:
    fault = device.fault
    if not fault and not any(run.gated for run in device.runs):
        fault = f"{device.name}: it can run none of the artifacts."
    status, message = (Status.UNDECIDED, fault) if fault else (Status.PASS, "It was reached.")
    verdict = Verdict.of("device", label, status, message)
    verdict += Verdict(caveats=tuple(f"On {label}, {note}." for note in device.notes))
    for run in device.runs:
        verdict += _judge_artifact(label, results, device, run, max(comparisons, 1))
    latency_gates = _latency_gates(results, device.name)
    if results.command == "gate" and results.data is None and not latency_gates:
        cause = "it was given no frames, no baseline and no --max-latency-ms"
        verdict = verdict.requiring([Requirement("gated", label)], cause)
    # An emulator is there for accuracy, where there are frames and another device is timed.
    if device.accuracy_only and not (comparisons and results.data):
        asked = (Requirement(gate, label) for gate in latency_gates)
        verdict = verdict.requiring(asked, "QEMU gives no times; add a real device")
    absent = Counter(device.planned) - Counter(run.title for run in device.runs)
    return verdict.requiring(Requirement("outputs", f"{title} on {label}") for title in absent)


def _judge_artifact(
    label: str, results: Results, device: DeviceResults, run: Run, comparisons: int
) -> Verdict:
    subject = replace(run.subject, device=label if run.gated else f"{label} ({run.placement.name})")
    limits, verdict = results.limits.for_device(device.name), _judge_outputs(str(subject), run)
    if run.accuracy:
        verdict += gate_artifact(run.accuracy.model_copy(update={"subject": subject}), limits)
    if run.regression and _has_labels(results):
        verdict += gate_regression(subject, run.regression, limits)
    if run.untimed:
        verdict += Verdict(caveats=(f"{label} was not timed: {run.untimed}.",))
    if any(not process.settled for timing in run.timings for process in timing.processes):
        verdict += Verdict(caveats=(f"The times of {subject} had not settled after warm-up.",))
    if not run.gated:
        return verdict

    required = []
    if results.data is not None:
        required += required_of_artifact(subject, results.reference, limits)
        if results.baseline and _has_labels(results):
            required.append(Requirement("max-regression", str(subject)))
    if not device.accuracy_only:
        asked = _latency_gates(results, device.name)
        required += [Requirement(gate, str(subject)) for gate in asked]
        if run.timings and not asked:
            verdict += Verdict(caveats=(f"No latency gate was asked for on {label}.",))
        if bursts := [timing for timing in run.timings if timing.mode == "burst"]:
            checks = gate_latency(str(subject), limits, comparisons, bursts[0], run.baseline)
            verdict += Verdict(checks=tuple(checks))
    return verdict.requiring(required, _why_unmeasured(results, run))


def _judge_outputs(subject: str, run: Run) -> Verdict:
    verdict = Verdict()
    if run.fault:
        verdict = Verdict.of("device", subject, Status.UNDECIDED, run.fault)
    if not run.outputs:
        return verdict if run.fault else verdict.requiring([Requirement("outputs", subject)])
    message = {
        "sound": "Its outputs are finite, and follow the frame.",
        "flat": "Its outputs are finite. Like the float model's, they hardly follow the frame.",
        "constant": f"On {run.placement.name} its outputs are constant, whatever the frame.",
        "not finite": f"On {run.placement.name} it returns NaN or infinity.",
    }[run.outputs]
    status = Status.FAIL if run.broken else Status.PASS
    return Verdict.of("outputs", subject, status, message) + verdict


def _why_unmeasured(results: Results, run: Run) -> str:
    if run.fault or run.broken:
        return "the run on the device went wrong"
    if (
        results.baseline
        and not run.baseline
        and (run.timings or (run.accuracy and not run.regression))
    ):
        return f"the baseline has no {run.subject}"
    return run.untimed


def _has_labels(results: Results) -> bool:
    """Whether the frames had labels. If that record is lost, this assumes so, which is stricter."""
    return results.reference.labelled if results.reference else results.data is not None


def _latency_gates(results: Results, device: str) -> list[str]:
    """The latency checks that the request calls for on this device."""
    gates = ["max-slowdown"] if results.baseline else []
    if results.limits.for_device(device).max_latency_ms is not None:
        gates.append("max-latency-ms")
    return gates
