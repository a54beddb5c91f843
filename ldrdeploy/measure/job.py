"""Everything that a request asks of one device. A fault loses only what was not yet measured."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal

import numpy as np

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.core.outputs import Outputs
from ldrdeploy.core.subject import Subject
from ldrdeploy.core.tasks import pause
from ldrdeploy.devices.contract import Device, GlitchError
from ldrdeploy.devices.qemu import QemuDevice
from ldrdeploy.measure import timing
from ldrdeploy.measure.models import on_device, onnx_model
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.release import Release
from ldrdeploy.records.results import DeviceResults, Mode, Run, Timing
from ldrdeploy.targets.contract import Artifact

if TYPE_CHECKING:
    from ldrdeploy.data import Dataset
    from ldrdeploy.measure.accuracy import Evaluation

_log = logging.getLogger(__name__)

ATTEMPTS, RETRY_SECONDS = 3, 2.0
_LOW_BATTERY = 25
_VISIBLE_CHANGE = 0.05
"""Where the float model's outputs differ by less, an INT8 artifact's may rightly be constant."""


@dataclass(frozen=True)
class Request:
    """What to measure."""

    command: Literal["bench", "gate"]
    release: Release
    baseline: Release | None = None
    dataset: "Dataset | None" = None
    limits: Limits = field(default_factory=Limits)
    targets: tuple[str, ...] = ()
    """Empty for all that the release has."""
    modes: tuple[Mode, ...] = ("burst",)
    sustained_seconds: float = 60
    threads: int = 1
    instruction_set: str = ""
    quick: bool = False
    """One process in the gated placement, and no profile."""
    enough: Callable[[Limits, list[Timing]], bool] = lambda *_: True
    """Whether `gate` has enough times of the release, and of any baseline, to decide."""


@dataclass
class Inputs:
    """What the jobs of all devices share."""

    artifacts: list[Artifact]
    baselines: dict[Subject, Artifact]
    frames: "Evaluation | None" = None
    baseline_frames: "Evaluation | None" = None


class Job:
    def __init__(self, device: Device, request: Request, inputs: Inputs) -> None:
        self.device, self.request, self.inputs = device, request, inputs
        self.results = DeviceResults(
            name=device.name,
            accuracy_only=device.accuracy_only,
            fault=f"{device.name}: it was interrupted.",
        )
        self._pending: list[tuple[Artifact, Run]] = []

    def run(self) -> None:
        try:
            self._attempt()
        finally:
            self.results.notes = list(dict.fromkeys(self.device.notes))

    def _attempt(self) -> None:
        device, results = self.device, self.results
        for attempts_left in reversed(range(ATTEMPTS)):
            try:
                with device.claim():
                    self._work(may_retry=bool(attempts_left))
                results.fault = ""
            except DeviceError as error:
                if isinstance(error, GlitchError) and attempts_left:
                    cause = str(error).removeprefix(f"{device.name}: ").rstrip(".")
                    device.tell(f"{cause}; trying again")
                    device.notes.append(f"a step was tried again, since {cause}")
                    pause(RETRY_SECONDS)
                    continue
                results.fault = str(error)
            break

    def _work(self, may_retry: bool) -> None:
        if not self.results.runs:
            self.results.info, self.results.condition = self.device.info, self.device.condition()
            self._pending = [(one, run) for one in self.inputs.artifacts for run in self._runs(one)]
            self.results.runs = [run for _, run in self._pending]
            self.results.planned = [run.title for run in self.results.runs]
        while self._pending:
            artifact, run = self._pending[0]
            _log.debug("Measuring %s on %s", run.title, self.device.name)
            try:
                self._check_outputs(artifact, run)
                if not run.broken:
                    self._score(artifact, run)
                    self._time(artifact, run)
            except DeviceError as error:
                if isinstance(error, GlitchError) and may_retry:
                    raise
                run.fault = str(error)
            self._pending.pop(0)

    def _runs(self, artifact: Artifact) -> list[Run]:
        request, placements = self.request, self.device.placements(artifact)
        if not placements or not (self.device.picks(artifact) or request.command == "bench"):
            return []
        target = artifact.description
        choices = {
            "threads": 1 if target.compute_units else request.threads,
            "instruction_set": request.instruction_set if target.own_kernels else "",
        }
        # Core ML may move an app to any compute unit, so a gate checks the outputs of each.
        if request.quick or (request.command == "gate" and not target.compute_units):
            placements = placements[:1]
        return [
            Run(
                target=artifact.target,
                variant=artifact.variant,
                precision=_precision(request.release, artifact.target, artifact.variant),
                placement=self.device.widened(placement.model_copy(update=choices)),
                gated=index == 0 and self.device.picks(artifact),
            )
            for index, placement in enumerate(placements)
        ]

    def _check_outputs(self, artifact: Artifact, run: Run) -> None:
        with self.device.start(artifact, run.placement) as session:
            run.engine, run.instruction_set = session.engine, session.instruction_set
            values = _probe(lambda rgb: session.infer(rgb)[0], artifact)
        if not np.isfinite(values).all():
            run.outputs = "not finite"
        elif np.ptp(values, axis=0).any():
            run.outputs = "sound"
        else:
            with onnx_model(self.request.release.folder).start() as reference:
                expected = _probe(reference, artifact)
            should_change = np.ptp(expected, axis=0).max() > _VISIBLE_CHANGE
            run.outputs = "constant" if should_change else "flat"

    def _score(self, artifact: Artifact, run: Run) -> None:
        frames, earlier = self.inputs.frames, self.inputs.baseline_frames
        # Clusters all compute the same integers, but each compute unit rounds in its own way.
        rounds_apart = artifact.description.compute_units and self.request.command == "bench"
        if not frames or not (run.gated or rounds_apart):
            return
        model = on_device(self.device, artifact, run.placement)
        (run.accuracy,) = frames.accuracy([model])
        if earlier and (baseline := self.inputs.baselines.get(artifact.subject)):
            theirs = on_device(self.device, baseline, run.placement)
            run.regression = frames.regression(model, earlier, theirs)

    def _time(self, artifact: Artifact, run: Run) -> None:
        device, request, placement = self.device, self.request, run.placement
        battery = self.results.condition.battery
        if device.info.provenance == "emulated":
            run.untimed = "it is an emulator, whose times say nothing of a real device"
            if (
                isinstance(device, QemuDevice)
                and request.command == "bench"
                and request.threads == 1
            ):
                counted = device.count(
                    artifact, timing.probe_frames(artifact.size)[0], placement.instruction_set
                )
                run.instructions, run.layer_instructions = counted.total, list(counted.steps)
        elif battery is not None and battery < _LOW_BATTERY:
            cause = f"its battery is at {battery}%, and under {_LOW_BATTERY}% phones slow down"
            raise DeviceError(f"{device.name}: {cause}. Charge it.")
        elif request.command == "bench":
            self._bench(artifact, run)
        elif run.gated:
            baseline = self.inputs.baselines.get(artifact.subject)
            pair = [artifact, baseline] if baseline else [artifact]
            enough = partial(request.enough, request.limits.for_device(device.name))
            timings = timing.until_decided(device, pair, placement, enough)
            run.timings = timings[:1]
            if baseline and request.baseline:
                run.baseline = timings[1]
                run.baseline_precision = _precision(request.baseline, run.target, run.variant)

    def _bench(self, artifact: Artifact, run: Run) -> None:
        where, request = (self.device, artifact, run.placement), self.request
        for mode in request.modes:
            if any(one.mode == mode for one in run.timings):
                continue
            if mode == "burst":
                run.timings.append(timing.burst(*where, 1 if request.quick else timing.PROCESSES))
            elif not self.device.can_pace:
                self.device.notes.append(f"its runner takes runs one by one, so has no {mode} mode")
            elif mode == "paced":
                run.timings.append(timing.paced(*where))
            else:
                run.timings.append(timing.sustained(*where, request.sustained_seconds))
        if self.device.can_pace and not request.quick:
            run.layers = timing.profile(*where)


def _precision(release: Release, target: str, variant: str) -> str:
    in_float = release.manifest.targets[target][variant].raised
    return f"{variant}, {len(in_float)} layers in float" if in_float else variant


def _probe(model: Callable[[np.ndarray], Outputs], artifact: Artifact) -> np.ndarray:
    """A row of all outputs for each of a few unlike frames."""
    results = map(model, timing.probe_frames(artifact.size))
    return np.array([np.concatenate([*one.values()], axis=None) for one in results])
