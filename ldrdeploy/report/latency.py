"""Device results as rows of text, for the terminal, Markdown and HTML."""

from collections.abc import Sequence

import numpy as np

from ldrdeploy.gates.latency import log_percentiles
from ldrdeploy.gates.results import label_devices
from ldrdeploy.records.devices import Condition, DeviceInfo
from ldrdeploy.records.results import Results, Run, Timing
from ldrdeploy.records.verdict import Status

HEADINGS = (
    *("Device", "Artifact", "Runs on", "Mode", "p50 ms", "p90 ms", "p99 ms"),
    *("Load ms", "First result ms", "Peak MB", "Thermal"),
)
DEVICE_HEADINGS = ("Device", "Model", "SoC", "System", "Cores", "Extensions", "State")
ACCURACY_HEADINGS = ("Device", "Artifact", "Runs on", "Score", "Drop", "Drift px", "Obtained")
LAYER_HEADINGS = ("Layer", "Cost", "Share")


def rows(*merged: Results) -> list[list[str]]:
    """The rows for `HEADINGS`: one for each timing, and one for each gated run without any."""
    found = []
    for label, _, device in label_devices(merged):
        for run in device.runs:
            start = [label, str(run.subject), runs_on(run)]
            found += [[*start, timing.mode, *_figures(timing)] for timing in run.timings]
            if run.baseline:
                found.append(
                    [
                        label,
                        "its baseline",
                        runs_on(run, run.baseline),
                        "burst",
                        *_figures(run.baseline),
                    ]
                )
            if run.gated and not run.timings:
                counted = run.instructions and f"{run.instructions / 1e6:.2f} M instructions"
                found.append([*start, counted or "not measured", *["-"] * 7])
    return found


def device_rows(*merged: Results) -> list[list[str]]:
    labelled = label_devices(merged)
    return [device_row(label, one.info, one.condition) for label, _, one in labelled if one.info]


def device_row(label: str, info: DeviceInfo, condition: Condition) -> list[str]:
    fixed = ", fixed performance" if info.fixed_performance else ""
    return [
        *(label, info.model, info.soc, info.os),
        " + ".join(cluster.name for cluster in info.clusters),
        " ".join((info.abi, *info.features)),
        "emulated" if info.provenance == "emulated" else state(condition) + fixed,
    ]


def accuracy_rows(*merged: Results) -> list[list[str]]:
    return [
        [
            *(
                label,
                str(run.subject),
                runs_on(run),
                f"{record.jaccard.value:.4f}",
                f"{record.drop:z.4f}",
            ),
            number(record.drift_mean),
            record.provenance,
        ]
        for label, _, device in label_devices(merged)
        for run in device.runs
        if (record := run.accuracy)
    ]


def layer_rows(run: Run, costliest: int | None = None) -> list[list[str]]:
    """Every layer in the order in which they run, or only the `costliest` few."""
    layers: Sequence[tuple[str, float]] = run.layers or run.layer_instructions
    total, unit = sum(cost for _, cost in layers), "\u00b5s" if run.layers else "k instructions"
    if costliest:
        layers = sorted(layers, key=lambda layer: -layer[1])[:costliest]
    return [[name, f"{cost / 1e3:.1f} {unit}", f"{cost / total:.1%}"] for name, cost in layers]


def recommendations(*merged: Results) -> list[str]:
    """For each iPhone, name any choice that beat the Swift package's own in every process."""
    found = []
    for label, results, device in label_devices(merged):
        limit = results.limits.for_device(device.name).max_drop
        timed = [
            (run, np.exp(log_percentiles(run.timings[0], 50)))
            for run in device.runs
            if device.info and device.info.os.startswith("iOS") and run.timings
            if run.gated or not run.accuracy or run.accuracy.drop.at_most(limit) == Status.PASS
        ]
        for shipped, slow in (one for one in timed if one[0].gated):
            best, fast = min(timed, key=lambda one: np.median(one[1]))
            if fast.max() < slow.min():
                found.append(
                    f"On {label}, {best.variant} on {best.placement.name} is "
                    f"{np.median(slow) / np.median(fast):.2f} times as fast as the Swift package's "
                    f"choice, {shipped.variant} on {shipped.placement.name}."
                )
    return found


def instruction_set(run: Run, timing: Timing | None) -> str:
    """The instruction set that ran. A baseline may have chosen another one than the release."""
    return (timing and timing.processes[0].instruction_set) or run.instruction_set


def runs_on(run: Run, timing: Timing | None = None) -> str:
    threads = f"{run.placement.threads} threads" if run.placement.threads > 1 else ""
    return ", ".join(
        filter(None, dict.fromkeys((run.placement.name, instruction_set(run, timing), threads)))
    )


def state(condition: Condition) -> str:
    parts = [f"thermal {condition.thermal}"]
    if condition.celsius is not None:
        parts.append(f"{condition.celsius:.0f} \u00b0C")
    if condition.battery is not None:
        parts.append(f"battery {condition.battery}%")
    return ", ".join(parts)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:.{3 if value < 10 else 1}f}"


def _figures(timing: Timing) -> list[str]:
    *times, peak = timing.summary.values()
    return [
        *map(number, times),
        "-" if peak is None else f"{peak / 1e6:.1f}",
        timing.condition.thermal,
    ]
