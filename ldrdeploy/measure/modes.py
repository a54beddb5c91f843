"""The ways to time an artifact: in bursts, at a camera's pace, without rest, against a baseline."""

import time
from collections.abc import Sequence
from functools import partial
from statistics import median

from ldrdeploy.devices.contract import Artifact, Device
from ldrdeploy.gates import latency
from ldrdeploy.measure.heat import cool_down, while_cool
from ldrdeploy.measure.sampling import interleave, samplers
from ldrdeploy.records.devices import Placement
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.results import Moment, Process, Timing

PROCESSES = 5
PACED_PROCESSES, PACED_FRAMES = 3, 60
_FRAME_NANOSECONDS = 1_000_000_000 // 30
_CURVE_POINTS, _TIMES_A_POINT = 60, 200
_PROFILE_RUNS = 50


def burst(device: Device, artifact: Artifact, placement: Placement, processes: int) -> Timing:
    timing = Timing()
    for _ in range(processes):
        _add_round([timing], device, [artifact], placement)
    return timing


def until_decided(
    device: Device, artifacts: Sequence[Artifact], placement: Placement, limits: Limits
) -> list[Timing]:
    """Bursts of the candidate, and of the baseline if it follows, in as few rounds as decide."""
    timings = [Timing() for _ in artifacts]
    for rounds in range(1, latency.LOOKS[-1] + 1):
        # The process that goes first may be the luckier one.
        turn = slice(None, None, 1 if rounds % 2 else -1)
        _add_round(
            timings[turn], device, artifacts[turn], device.shared_core(placement, rounds // 2)
        )
        if rounds in latency.LOOKS and latency.is_decided(limits, *timings):
            break
    return timings


def paced(device: Device, artifact: Artifact, placement: Placement) -> Timing:
    """Between a camera's frames the core sleeps and its caches go cold."""

    def measure() -> Process:
        with samplers(device, [artifact], placement) as (sampler,):
            sampler.record.bursts.append(sampler.session.time(PACED_FRAMES, _FRAME_NANOSECONDS))
        return sampler.record

    processes, conditions = zip(
        *(while_cool(device, measure) for _ in range(PACED_PROCESSES)), strict=True
    )
    return Timing(mode="paced", processes=list(processes), condition=conditions[-1])


def sustained(device: Device, artifact: Artifact, placement: Placement, seconds: float) -> Timing:
    """From a cool start. Here throttling is what is measured."""
    cool_down(device)
    curve: list[Moment] = []
    with samplers(device, [artifact], placement) as (sampler,):
        began = time.monotonic()
        while not curve or curve[-1].seconds < seconds:
            times = sampler.burst(max(seconds / _CURVE_POINTS, min(seconds / 10, 1)))
            sampler.record.bursts.append(times[:: 1 + len(times) // _TIMES_A_POINT])
            at, middle = time.monotonic() - began, median(times) / 1e6
            curve.append(Moment(seconds=at, median_ms=middle, condition=device.condition()))
    last = curve[-1].condition
    return Timing(mode="sustained", processes=[sampler.record], condition=last, curve=curve)


def profile(device: Device, artifact: Artifact, placement: Placement) -> list[tuple[str, float]]:
    with samplers(device, [artifact], placement) as (sampler,):
        return [(name, median(times)) for name, times in sampler.session.profile(_PROFILE_RUNS)]


def _add_round(
    timings: Sequence[Timing], device: Device, artifacts: Sequence[Artifact], placement: Placement
) -> None:
    processes, condition = while_cool(device, partial(_round, device, artifacts, placement))
    for timing, process in zip(timings, processes, strict=True):
        timing.processes.append(process)
        timing.condition = condition


def _round(device: Device, artifacts: Sequence[Artifact], placement: Placement) -> list[Process]:
    with samplers(device, artifacts, placement) as started:
        interleave(started, device.burst_seconds)
    return [sampler.record for sampler in started]
