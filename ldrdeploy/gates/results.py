"""One verdict from the results of any number of devices and hosts."""

from collections import Counter
from collections.abc import Iterator, Sequence

from ldrdeploy.bench.records import DeviceResults, Results, Run
from ldrdeploy.errors import InputError
from ldrdeploy.gates.accuracy import gate_artifact, gate_float, gate_regression
from ldrdeploy.gates.latency import gate_latency
from ldrdeploy.gates.limits import Limits
from ldrdeploy.gates.size import gate_size
from ldrdeploy.gates.verdict import Check, Status, Verdict


def judge(merged: Sequence[Results], required: Sequence[str] = ()) -> Verdict:
    """Every measurement counts, so that a second try cannot hide a failure."""
    _require_same_artifacts(merged)
    labelled = list(label_devices(merged))
    timed = [
        (results, device, run)
        for _, results, device in labelled
        for run in device.runs
        if run.gated and run.timings
    ]
    comparisons = sum(len(_latency_gates(results, device.name)) for results, device, _ in timed)
    verdict = sum(
        (_judge_release(one, [device for *_, device in labelled]) for one in merged), Verdict()
    )
    for label, results, device in labelled:
        verdict += _judge_device(label, device)
        for run in device.runs:
            verdict += _judge_run(label, results, device, run, max(comparisons, 1))
        # An emulator is there for accuracy, where there are frames and another device is timed.
        if device.name.startswith("qemu:") and not (timed and results.reference):
            cause = "QEMU gives no times; add a real device"
            verdict += _unmeasured(label, _latency_gates(results, device.name), cause)
    names = {device.name for _, _, device in labelled}
    missing = [
        Check(
            gate="require",
            subject=name,
            status=Status.UNDECIDED,
            message="No results came from it.",
        )
        for name in required
        if name not in names
    ]
    return verdict + Verdict(checks=tuple(missing), caveats=untimed(merged))


def untimed(merged: Sequence[Results]) -> tuple[str, ...]:
    """A caveat for each target that no device timed."""
    runs = (run for results in merged for device in results.devices for run in device.runs)
    ran = {run.target for run in runs if run.timings}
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


def _judge_release(results: Results, devices: Sequence[DeviceResults]) -> Verdict:
    verdict = Verdict(caveats=("Accuracy was not checked on devices: no frames were given.",))
    if results.reference:
        verdict = gate_float(results.reference, results.limits)
    if not results.baseline:
        alone = "There is no baseline, so slowdown, regression and size were not checked."
        return verdict + Verdict(caveats=(alone,) if results.command == "gate" else ())
    for target, artifact in results.release.artifacts.items():
        if not (earlier := results.baseline.artifacts.get(target)):
            verdict += Verdict(caveats=(f"The baseline has no {target} artifact to compare with.",))
            continue
        users = [one.name for one in devices if any(r.target == target for r in one.runs)]
        candidates = [results.limits.for_device(name) for name in users] or [results.limits]
        strictest = min(candidates, key=lambda limits: limits.max_size_growth)
        verdict += gate_size(target, artifact.bytes, earlier.bytes, strictest)
    return verdict


def _judge_device(label: str, device: DeviceResults) -> Verdict:
    fault = device.fault or (
        "" if device.runs else f"{device.name}: it can run none of the artifacts."
    )
    status, message = (Status.UNDECIDED, fault) if fault else (Status.PASS, "It was reached.")
    check = Check(gate="device", subject=label, status=status, message=message)
    return Verdict(checks=(check,), caveats=tuple(f"On {label}, {note}." for note in device.notes))


def _judge_run(
    label: str, results: Results, device: DeviceResults, run: Run, comparisons: int
) -> Verdict:
    subject = f"{run.subject} on {label}" + ("" if run.gated else f" ({run.placement.name})")
    limits = results.limits.for_device(device.name)
    verdict = _judge_outputs(subject, run) + _judge_accuracy(subject, run, limits)
    if run.untimed:
        verdict += Verdict(caveats=(f"{label} was not timed: {run.untimed}.",))
    if any(not process.settled for timing in run.timings for process in timing.processes):
        verdict += Verdict(caveats=(f"The times of {subject} had not settled after warm-up.",))
    if not run.gated or device.name.startswith("qemu:"):
        return verdict
    asked = _latency_gates(results, device.name)
    if run.timings and not asked:
        verdict += Verdict(caveats=(f"No latency gate was asked for on {label}.",))
    bursts = [timing for timing in run.timings if timing.mode == "burst"]
    checks = gate_latency(subject, limits, comparisons, bursts[0], run.baseline) if bursts else []
    left = [gate for gate in asked if gate not in {check.gate for check in checks}]
    cause = f"the baseline has no {run.subject}" if bursts else run.untimed or "no burst was timed"
    return verdict + Verdict(checks=tuple(checks)) + _unmeasured(subject, left, cause)


def _judge_outputs(subject: str, run: Run) -> Verdict:
    checks = []
    if run.outputs:
        message = {
            "sound": "Its outputs are finite, and follow the frame.",
            "constant": f"On {run.placement.name} its outputs are constant, whatever the frame.",
            "not finite": f"On {run.placement.name} it returns NaN or infinity.",
        }[run.outputs]
        status = Status.PASS if run.outputs == "sound" else Status.FAIL
        checks.append(Check(gate="outputs", subject=subject, status=status, message=message))
    if run.fault:
        checks.append(
            Check(gate="device", subject=subject, status=Status.UNDECIDED, message=run.fault)
        )
    return Verdict(checks=tuple(checks))


def _judge_accuracy(subject: str, run: Run, limits: Limits) -> Verdict:
    verdict = Verdict()
    if run.accuracy:
        verdict += gate_artifact(run.accuracy.model_copy(update={"subject": subject}), limits)
    if run.regression:
        verdict += gate_regression(subject, run.regression, limits)
    return verdict


def _latency_gates(results: Results, device: str) -> list[str]:
    """Those that were asked for."""
    ceiling = results.limits.for_device(device).max_latency_ms
    return ["max-slowdown"] * bool(results.baseline) + ["max-latency-ms"] * (ceiling is not None)


def _unmeasured(subject: str, gates: Sequence[str], cause: str) -> Verdict:
    message = f"It could not be measured: {cause}."
    undecided = (
        Check(gate=gate, subject=subject, status=Status.UNDECIDED, message=message)
        for gate in gates
    )
    return Verdict(checks=tuple(undecided))
