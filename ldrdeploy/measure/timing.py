"""Timing an artifact: in bursts, at a camera's pace, without rest, or in turns with a baseline.

Every time comes from a fresh process that has been warmed up, on a device that is not throttled.
"""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import count
from statistics import median
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.core.tasks import Tasks, pause
from ldrdeploy.devices.contract import Device, Session
from ldrdeploy.records.devices import Condition, Placement
from ldrdeploy.records.results import Moment, Process, Timing
from ldrdeploy.targets.contract import Artifact

WARM_RUNS, WARM_SECONDS, LONGEST_WARM_SECONDS = 30, 0.25, 8.0
SAMPLE_RUNS, SAMPLE_SECONDS, LONGEST_SAMPLE_SECONDS = 205, 0.16, 8.0
"""For one process. Five processes give the 1024 runs that a 99th percentile needs."""
SAMPLE_TURNS, BURST_RUNS = 6, 24
_SETTLED = 0.04
_FAST, _SLOW = 0.5, 0.15
"""The weights of the newest burst in the two moving averages."""

PROCESSES = 5
PACED_PROCESSES, PACED_FRAMES = 3, 60
_FRAME_NANOSECONDS = 1_000_000_000 // 30
_CURVE_POINTS, _TIMES_A_POINT = 60, 200
_PROFILE_RUNS = 50

COOLING_SECONDS = 90.0
"""How long a throttled device rests. It gets up to `_TRIES` such rests."""
_TRIES = 3

Measured = TypeVar("Measured")


@dataclass
class Sampler:
    session: Session
    record: Process
    pace: float
    """The median time of the latest burst, in nanoseconds."""

    def burst(self, seconds: float) -> list[int]:
        """Long enough that most of its runs find the caches warm again."""
        fewest = max(3, min(BURST_RUNS, 10 * seconds * 1e9 / self.pace))
        times = self.session.time(round(max(fewest, seconds * 1e9 / self.pace)))
        self.pace = median(times)
        return times


def burst(device: Device, artifact: Artifact, placement: Placement, processes: int) -> Timing:
    timing = Timing()
    for _ in range(processes):
        _add_round([timing], device, [artifact], placement)
    return timing


def until_decided(
    device: Device,
    artifacts: Sequence[Artifact],
    placement: Placement,
    enough: Callable[[list[Timing]], bool],
) -> list[Timing]:
    """Bursts of the candidate, and of the baseline if it follows, until they are `enough`."""
    timings = [Timing() for _ in artifacts]
    for rounds in count(1):
        # The process that goes first may be the luckier one.
        turn = slice(None, None, 1 if rounds % 2 else -1)
        _add_round(
            timings[turn], device, artifacts[turn], device.shared_core(placement, rounds // 2)
        )
        if enough(timings):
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


def probe_frames(size: tuple[int, int]) -> NDArray[np.uint8]:
    """Three unlike frames: a pale page on a dark desk, in two places, and noise."""
    width, height = size
    frames = np.random.default_rng(0).integers(0, 256, (3, height, width, 3), np.uint8)
    frames[:2] //= 4
    frames[0, height // 8 : height * 3 // 4, width // 8 : width * 5 // 8] += 190
    frames[1, height // 3 : height * 7 // 8, width // 3 : width * 7 // 8] += 190
    return frames


@contextmanager
def samplers(
    device: Device, artifacts: Sequence[Artifact], placement: Placement
) -> Iterator[list[Sampler]]:
    """A fresh, warm process for each artifact."""
    with ExitStack() as stack:
        # OpenVINO takes longer to start than to be timed, so this host starts all at once.
        with Tasks(len(artifacts) if device.kind == "local" else 1) as pool:
            starts = [device.start(artifact, placement) for artifact in artifacts]
            sessions = list(pool.map(stack.enter_context, starts))
        started = []
        for artifact, session in zip(artifacts, sessions, strict=True):
            _, first = session.infer(probe_frames(artifact.size)[0])
            record = Process(
                instruction_set=session.instruction_set, load=session.load_time, first_run=first
            )
            started.append(Sampler(session, record, first))
        _warm_up(started, device.burst_seconds)
        yield started
        for sampler in started:
            sampler.record.peak_bytes = sampler.session.peak_memory()


def interleave(started: Sequence[Sampler], burst_seconds: float) -> None:
    """Take short turns, so that whatever else the device does falls on all alike."""
    deadline = time.monotonic() + LONGEST_SAMPLE_SECONDS * len(started)
    for turns in count(1):
        for sampler in started:
            sampler.record.bursts.append(sampler.burst(burst_seconds))
        runs = min(len(sampler.record.times) for sampler in started)
        enough = runs >= SAMPLE_RUNS and turns >= SAMPLE_TURNS
        if (enough and turns * burst_seconds >= SAMPLE_SECONDS) or time.monotonic() > deadline:
            return


def _warm_up(started: Sequence[Sampler], burst_seconds: float) -> None:
    """Run for the minimum time, and then until a fast and a slow moving average of each agree."""
    began, runs = time.monotonic(), np.zeros(len(started))
    fast, slow, settled = None, None, np.zeros(len(started), bool)
    while not settled.all():
        each = (time.monotonic() - began) / len(started)
        if each > LONGEST_WARM_SECONDS:
            break
        runs += [len(sampler.burst(burst_seconds)) for sampler in started]
        paces = np.array([sampler.pace for sampler in started])
        fast = paces if fast is None else fast + _FAST * (paces - fast)
        slow = paces if slow is None else slow + _SLOW * (paces - slow)
        settled |= (runs >= WARM_RUNS) & (each >= WARM_SECONDS) & (abs(fast / slow - 1) < _SETTLED)
    for sampler, done in zip(started, settled, strict=True):
        sampler.record.settled = bool(done)


def cool_down(device: Device) -> None:
    for rests in range(_TRIES + 1):
        condition = device.condition()
        if not condition.throttled:
            return
        if rests < _TRIES:
            device.tell(f"it is throttled ({_words(condition)}); cooling for {COOLING_SECONDS:g} s")
            pause(COOLING_SECONDS)
    raise DeviceError(
        f"{device.name}: it is still throttled by heat ({_words(condition)}) "
        f"after {_TRIES * COOLING_SECONDS:g} s of rest."
    )


def while_cool(device: Device, measure: Callable[[], Measured]) -> tuple[Measured, Condition]:
    """Measure on a device that is not throttled before or after, and give its condition after."""
    for _ in range(_TRIES):
        cool_down(device)
        measured = measure()
        if not (condition := device.condition()).throttled:
            return measured, condition
        device.notes.append("times that were taken as it began to throttle were discarded")
    raise DeviceError(
        f"{device.name}: heat throttled it ({_words(condition)}) in {_TRIES} measurements in a row."
    )


def _words(condition: Condition) -> str:
    celsius = "" if condition.celsius is None else f", {condition.celsius:.0f} \u00b0C"
    return f"thermal state {condition.thermal}{celsius}"
