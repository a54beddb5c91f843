"""The comparison's rows: one for each device, release, artifact, placement and mode."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ldrdeploy.gates.latency import geometric_mean, log_percentiles, paired_logs
from ldrdeploy.records.results import DeviceResults, Results, Run, Timing
from ldrdeploy.records.verdict import Interval
from ldrdeploy.report import spreadsheet
from ldrdeploy.report.latency import instruction_set, number, recommendations

HEADINGS = (
    *("#", "Device", "Release", "Artifact", "Engine", "Runs on", "Mode", "Thermal"),
    *("p50 ms", "p90 ms", "Time ratio", "Score", "Unlike in"),
)
_RISK = 0.025


@dataclass(eq=False)
class Row:
    number: int
    results: Results
    device: DeviceResults
    label: str
    release: str
    run: Run
    timing: Timing | None
    is_baseline: bool = False
    versus: "Row | None" = None
    ratio: Interval | None = None
    """This row's median time divided by that of `versus`."""
    unlike: list[str] = field(default_factory=list)

    @property
    def traits(self) -> dict[str, Any]:
        """What must be equal in two rows for their ratio to reflect only the device or release."""
        run, core_ml = self.run, self.run.engine == "Core ML"
        return {
            "engine": run.engine,
            "precision": (self.is_baseline and run.baseline_precision) or run.precision,
            "instruction_set": "" if core_ml else instruction_set(run, self.timing),
            "compute_units": run.placement.name if core_ml else "CPU_ONLY",
            "threads": None if core_ml else run.placement.threads,
            "mode": self.timing and self.timing.mode,
            "throttled": self.timing and self.timing.condition.throttled,
        }

    @property
    def score(self) -> float | None:
        accuracy, loss = self.run.accuracy, self.run.regression
        if self.is_baseline:
            return accuracy and loss and accuracy.jaccard.value + loss.value  # type: ignore[return-value]
        return accuracy.jaccard.value if accuracy else None

    def record(self) -> dict[str, Any]:
        info, timing, ratio = self.device.info, self.timing, self.ratio
        assert info
        return {
            "row": self.number,
            "device": self.device.name,
            **info.model_dump(include={"model", "soc", "os", "provenance"}),
            "release": self.release,
            "target": self.run.target,
            "placement": self.run.placement.name,
            **self.traits,
            "thermal": (timing.condition if timing else self.device.condition).thermal,
            "processes": timing and len(timing.processes),
            **(timing.summary if timing else {}),
            "instructions": self.run.instructions,
            "score": self.score,
            "versus_row": self.versus and self.versus.number,
            **{
                f"ratio{end}": ratio and getattr(ratio, name)
                for end, name in (("", "value"), ("_low", "low"), ("_high", "high"))
            },
            "unlike": ", ".join(self.unlike),
        }

    def cells(self) -> list[str]:
        run, record = self.run, self.record()
        threads = record["threads"] and f"{record['threads']} thread{'s' * (record['threads'] > 1)}"
        counted = run.instructions and f"{run.instructions / 1e6:.2f} M instructions"
        return [
            *(str(self.number), self.label, self.release + " as baseline" * self.is_baseline),
            *(f"{run.target}/{record['precision']}", run.engine),
            ", ".join(filter(None, (run.placement.name, record["instruction_set"], threads))),
            *(record["mode"] or counted or "not measured", record["thermal"]),
            *(number(record.get("p50_ms")), number(record.get("p90_ms"))),
            f"{self.ratio:.2f} of #{self.versus.number}" if self.versus else "-",
            "-" if self.score is None else f"{self.score:.4f}",
            record["unlike"],
        ]


def compare(merged: Sequence[Results]) -> list[Row]:
    """Grouped by device, each row with its ratio to the earlier row that is most like it."""
    devices: dict[tuple[str, str], list[Row]] = {}
    for results in merged:
        for device in results.devices:
            if info := device.info:
                label = (
                    device.name if info.provenance == "emulated" else f"{device.name} ({info.soc})"
                )
                devices.setdefault((label, info.model), []).extend(_rows(results, device, label))
    rows = [row for group in devices.values() for row in group]
    for index, row in enumerate(rows):
        row.number = index + 1
        if row.timing and (earlier := [one for one in rows[:index] if one.timing]):
            row.versus = min(earlier, key=lambda other: _distance(row, other))
            row.ratio, row.unlike = _ratio(row, row.versus), _differences(row, row.versus)
    return rows


def notes(merged: Sequence[Results], rows: Sequence[Row]) -> list[str]:
    found = ["Ratios are of median times, with a 95% interval over processes."]
    if len({row.traits["compute_units"] for row in rows if row.timing}) > 1:
        found.append(
            "Core ML may use the Neural Engine and the GPU; every other engine is CPU only."
        )
    if any(row.score is not None and row.device.accuracy_only for row in rows):
        found.append("Scores and instruction counts from QEMU are emulated.")
    if len({results.data for results in merged} - {None}) > 1:
        found.append("The scores were taken on different frames.")
    if len({results.results_format for results in merged if results.data}) > 1:
        found.append(
            "Scores from ldrdeploy 0.1 count empty frames as 1; later ones leave them out."
        )
    devices = [device for results in merged for device in results.devices]
    faults = [device.fault for device in devices] + [
        run.fault for one in devices for run in one.runs
    ]
    broken = [
        f"{row.device.name}: the outputs of row {row.number} are {row.run.outputs}."
        for row in rows
        if row.run.broken
    ]
    return list(dict.fromkeys(filter(None, found + recommendations(*merged) + faults + broken)))


def as_csv(rows: Sequence[Row]) -> str:
    records = [row.record() for row in rows]
    return spreadsheet.as_csv(list(max(records, key=len, default=["row"])), records)


def _rows(results: Results, device: DeviceResults, label: str) -> list[Row]:
    rows = []
    for run in device.runs:
        if run.baseline and results.baseline:
            rows.append(
                Row(0, results, device, label, results.baseline.name, run, run.baseline, True)
            )
        for timing in run.timings or [None]:  # type: ignore[list-item]
            rows.append(Row(0, results, device, label, results.release.name, run, timing))
    return rows


def _differences(row: Row, other: Row) -> list[str]:
    return [
        name.replace("_", " ") for name, trait in row.traits.items() if trait != other.traits[name]
    ]


def _distance(row: Row, other: Row) -> tuple[Any, ...]:
    same_place = (row.label, row.run.placement) == (other.label, other.run.placement)
    return (
        not (other.is_baseline and other.run is row.run),
        row.traits["mode"] != other.traits["mode"],
        not (same_place and row.run.subject == other.run.subject),
        row.release != other.release,
        not other.run.gated,
        row.run.engine != other.run.engine,
    )


def _ratio(row: Row, other: Row) -> Interval:
    """The ratio of median times: paired if the two took turns, and else with Welch's interval."""
    assert row.timing and other.timing
    if other.is_baseline and other.run is row.run:
        return geometric_mean(paired_logs(row.timing, other.timing), _RISK, _RISK)
    ours, theirs = (np.array(log_percentiles(one, 50)) for one in (row.timing, other.timing))
    value = math.exp(ours.mean() - theirs.mean())
    if min(len(ours), len(theirs)) < 2:
        return Interval(value=value)
    from scipy.special import stdtrit

    variances = np.array([one.var(ddof=1) / len(one) for one in (ours, theirs)]) + 1e-18
    freedom = variances.sum() ** 2 / (variances**2 / [len(ours) - 1, len(theirs) - 1]).sum()
    factor = math.exp(stdtrit(freedom, 1 - _RISK) * math.sqrt(variances.sum()))
    return Interval(value=value, low=value / factor, high=value * factor)
