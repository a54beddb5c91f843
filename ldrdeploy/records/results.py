"""`results.json`: raw measurements of one release, tied to the hashes of its artifacts."""

from datetime import datetime
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import BaseModel, Field, PositiveInt, computed_field, model_validator

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.subject import Subject
from ldrdeploy.records.accuracy import Accuracy, Regression
from ldrdeploy.records.devices import Condition, DeviceInfo, Placement
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.stored import read_record
from ldrdeploy.records.verdict import Status, Verdict

FORMAT = 2
RESULTS, JUNIT, SUMMARY, PAGE = "results.json", "junit.xml", "summary.md", "results.html"
Mode = Literal["burst", "paced", "sustained"]


class Process(BaseModel):
    """What one fresh process measured, in nanoseconds."""

    instruction_set: str = ""
    load: int
    first_run: int
    peak_bytes: int | None = None
    settled: bool = True
    """Whether the times had stopped drifting when warm-up ended."""
    bursts: list[Annotated[list[PositiveInt], Field(min_length=1)]] = Field(
        default_factory=list, min_length=1
    )

    @property
    def times(self) -> list[int]:
        return list(chain(*self.bursts))


class Moment(BaseModel):
    seconds: float
    median_ms: float
    condition: Condition


class Timing(BaseModel):
    mode: Mode = "burst"
    processes: list[Process] = Field(default_factory=list, min_length=1)
    condition: Condition = Condition()
    """The device's condition when the timing ended."""
    curve: list[Moment] = []
    """Latency and heat over time. Only a sustained run has this."""

    @property
    def milliseconds(self) -> np.ndarray:
        return np.concatenate([process.times for process in self.processes]) / 1e6

    @computed_field  # type: ignore[prop-decorator]
    @property
    def summary(self) -> dict[str, float | None]:
        """The percentiles are over all runs. The other figures are medians over processes."""
        loads, firsts = np.array([(one.load, one.first_run) for one in self.processes]).T / 1e6
        peaks = [one.peak_bytes for one in self.processes if one.peak_bytes is not None]
        return {
            **{f"p{n}_ms": float(np.percentile(self.milliseconds, n)) for n in (50, 90, 99)},
            "load_ms": float(np.median(loads)),
            "first_result_ms": float(np.median(loads + firsts)),
            "peak_bytes": float(np.median(peaks)) if peaks else None,
        }


class Run(BaseModel):
    """One artifact in one placement on one device. A fault leaves the later fields unset."""

    target: str
    variant: str
    precision: str
    placement: Placement
    gated: bool
    """Whether limits apply to this run: the fastest cluster, or the shipped variant and units."""
    engine: str = ""
    instruction_set: str = ""
    outputs: Literal["sound", "flat", "constant", "not finite"] | None = None
    """What a few different frames gave. "flat" means constant, but so are the float model's."""
    accuracy: Accuracy | None = None
    regression: Regression | None = None
    """The score lost against the baseline on this device."""
    timings: list[Timing] = []
    baseline: Timing | None = None
    """The baseline's times, taken in turns with `timings[0]`, burst by burst."""
    baseline_precision: str = ""
    layers: list[tuple[str, float]] = []
    """Each layer's median time, in nanoseconds."""
    instructions: int | None = None
    layer_instructions: list[tuple[str, int]] = []
    untimed: str = ""
    """Why there are no timings, if the reason is not a fault."""
    fault: str = ""

    @model_validator(mode="after")
    def _check_pairs(self) -> Self:
        if self.baseline:
            pair = (self.baseline, *self.timings[:1])
            bursts = [[len(process.bursts) for process in timing.processes] for timing in pair]
            if bursts[1:] != bursts[:1]:
                raise ValueError("the baseline's bursts do not pair with the release's")
        return self

    @property
    def subject(self) -> Subject:
        return Subject(self.target, self.variant)

    @property
    def title(self) -> str:
        return f"{self.subject} ({self.placement.name})"

    @property
    def broken(self) -> bool:
        return self.outputs in ("constant", "not finite")


class DeviceResults(BaseModel):
    name: str
    accuracy_only: bool = False
    """Whether the device exists to check outputs, as QEMU does, and is not expected to be timed."""
    info: DeviceInfo | None = None
    condition: Condition = Condition()
    """The device's condition before anything ran."""
    planned: list[str] = []
    """The titles of the runs that the request calls for on this device."""
    runs: list[Run] = []
    fault: str = ""
    notes: list[str] = []


class ArtifactRecord(BaseModel, frozen=True):
    fingerprint: str
    bytes: int


class ReleaseRecord(BaseModel, frozen=True):
    name: str
    fingerprint: str
    artifacts: dict[str, ArtifactRecord]
    """By target."""
    status: Status | None = None
    """The release's own verdict. Format 1 did not record it."""
    problem: str = ""
    """The first check that the release did not pass."""


class Results(BaseModel):
    tool: Literal["ldrdeploy"] = "ldrdeploy"
    results_format: int = FORMAT
    created: datetime
    release: ReleaseRecord
    baseline: ReleaseRecord | None = None
    limits: Limits = Limits()
    command: Literal["bench", "gate"]
    data: str | None = None
    """The fingerprint of the frames."""
    reference: Accuracy | None = None
    """The float model's accuracy on those frames."""
    notes: tuple[str, ...] = ()
    requested: tuple[str, ...] = ()
    """The names of the devices that were asked for."""
    devices: list[DeviceResults] = []
    verdict: Verdict = Verdict()

    @model_validator(mode="after")
    def _migrate(self) -> Self:
        """Format 1 told QEMU by its name, and kept its instruction counts in `layers`."""
        for device in self.devices if self.results_format == 1 else ():
            device.accuracy_only = device.name.startswith("qemu:")
            for run in device.runs if device.accuracy_only else ():
                run.layer_instructions += [(name, int(count)) for name, count in run.layers]
                run.layers = []
        return self

    @property
    def runs(self) -> list[Run]:
        return [run for device in self.devices for run in device.runs]


def read_results(path: Path) -> Results:
    """From a results file, or from the folder or release that holds one."""
    path = path / RESULTS if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"{path} is missing; `ldrdeploy bench` and `gate` write one.")
    return read_record(path, Results, "results_format", "results that `bench` or `gate` wrote")
