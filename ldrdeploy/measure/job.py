"""All that a plan asks of one device. A fault costs only what had not been measured yet."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.core.outputs import Outputs
from ldrdeploy.devices.channel import pause
from ldrdeploy.devices.contract import Artifact, Device, GlitchError
from ldrdeploy.devices.qemu import QemuDevice
from ldrdeploy.measure import modes
from ldrdeploy.measure.artifacts import precision
from ldrdeploy.measure.plan import Plan
from ldrdeploy.measure.sampling import probe_frames
from ldrdeploy.records.results import DeviceResults, Run
from ldrdeploy.targets import LIBRARY_TARGETS

if TYPE_CHECKING:
    from ldrdeploy.measure.frames import Frames

ATTEMPTS, RETRY_SECONDS = 3, 2.0
_LOW_BATTERY = 25
_VISIBLE_CHANGE = 0.05
"""Where the float model's outputs differ by less, an INT8 artifact's may rightly be constant."""


class Job:
    def __init__(self, device: Device, plan: Plan, frames: "Frames | None") -> None:
        self.device, self.plan, self.frames = device, plan, frames
        self.results = DeviceResults(name=device.name, fault=f"{device.name}: it was interrupted.")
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
            self._pending = [(one, run) for one in self.plan.artifacts for run in self._runs(one)]
            self.results.runs = [run for _, run in self._pending]
            self.results.planned = [run.title for run in self.results.runs]
        while self._pending:
            artifact, run = self._pending[0]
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
        plan, placements = self.plan, self.device.placements(artifact)
        if not placements or not (self.device.picks(artifact) or plan.command == "bench"):
            return []
        choices = {
            "threads": 1 if artifact.target == "ios" else plan.threads,
            "instruction_set": plan.instruction_set if artifact.target in LIBRARY_TARGETS else "",
        }
        # Core ML may move an app to any compute unit, so a gate checks the outputs of each.
        if plan.quick or (plan.command == "gate" and artifact.target != "ios"):
            placements = placements[:1]
        return [
            Run(
                target=artifact.target,
                variant=artifact.variant,
                precision=precision(plan.release, artifact.target, artifact.variant),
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
            from ldrdeploy.pipeline.subjects import float_subject

            expected = _probe(float_subject(self.plan.release.folder).load(), artifact)
            should_change = np.ptp(expected, axis=0).max() > _VISIBLE_CHANGE
            run.outputs = "constant" if should_change else "flat"

    def _score(self, artifact: Artifact, run: Run) -> None:
        device, frames = self.device, self.frames
        # Clusters all compute the same integers; compute units each round in their own way.
        wanted = run.gated or (artifact.target == "ios" and self.plan.command == "bench")
        if not frames or not wanted or run.regression or run.timings:
            return
        with device.start(artifact, run.placement) as session:
            found = frames.predictions(session, frames.candidate)
        scorer, subject = frames.candidate.scorer, f"{run.subject} on {device.name}"
        run.accuracy = scorer.accuracy(subject, found, device.info.provenance, run.engine)
        if scorer.dataset.labelled and (baseline := self.plan.baselines.get(artifact.subject)):
            with device.start(baseline, run.placement) as session:
                earlier = frames.predictions(session, frames.baseline)
            run.regression = scorer.regression(earlier, found)

    def _time(self, artifact: Artifact, run: Run) -> None:
        device, plan, placement = self.device, self.plan, run.placement
        battery = self.results.condition.battery
        if device.info.provenance == "emulated":
            run.untimed = "it is an emulator, whose times say nothing of a real device"
            if isinstance(device, QemuDevice) and plan.command == "bench" and plan.threads == 1:
                counted = device.count(
                    artifact, probe_frames(artifact.size)[0], placement.instruction_set
                )
                run.instructions, run.layers = counted.total, list(counted.steps)
        elif battery is not None and battery < _LOW_BATTERY:
            cause = f"its battery is at {battery}%, and under {_LOW_BATTERY}% phones slow down"
            raise DeviceError(f"{device.name}: {cause}. Charge it.")
        elif plan.command == "bench":
            self._bench(artifact, run)
        elif run.gated:
            baseline = plan.baselines.get(artifact.subject)
            pair = [artifact, baseline] if baseline else [artifact]
            timings = modes.until_decided(
                device, pair, placement, plan.limits.for_device(device.name)
            )
            run.timings = timings[:1]
            if baseline and plan.baseline:
                run.baseline = timings[1]
                run.baseline_precision = precision(plan.baseline, run.target, run.variant)

    def _bench(self, artifact: Artifact, run: Run) -> None:
        where, plan = (self.device, artifact, run.placement), self.plan
        for mode in plan.modes:
            if any(timing.mode == mode for timing in run.timings):
                continue
            if mode == "burst":
                run.timings.append(modes.burst(*where, 1 if plan.quick else modes.PROCESSES))
            elif not self.device.can_pace:
                self.device.notes.append(f"its runner takes runs one by one, so has no {mode} mode")
            elif mode == "paced":
                run.timings.append(modes.paced(*where))
            else:
                run.timings.append(modes.sustained(*where, plan.sustained_seconds))
        if self.device.can_pace and not plan.quick:
            run.layers = modes.profile(*where)


def _probe(model: Callable[[np.ndarray], Outputs], artifact: Artifact) -> np.ndarray:
    """A row of all outputs for each of a few unlike frames."""
    results = map(model, probe_frames(artifact.size))
    return np.array([np.concatenate([*one.values()], axis=None) for one in results])
