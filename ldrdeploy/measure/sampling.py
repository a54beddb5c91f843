"""Taking times from fresh processes: warm-up, and bursts of one or several side by side."""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count
from statistics import median

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.devices.contract import Artifact, Device, Session
from ldrdeploy.records.devices import Placement
from ldrdeploy.records.results import Process

WARM_RUNS, WARM_SECONDS, LONGEST_WARM_SECONDS = 30, 0.25, 8.0
SAMPLE_RUNS, SAMPLE_SECONDS, LONGEST_SAMPLE_SECONDS = 205, 0.16, 8.0
"""Of one process: five of them give the 1024 runs that a 99th percentile needs."""
SAMPLE_TURNS, BURST_RUNS = 6, 24
_SETTLED = 0.04
_FAST, _SLOW = 0.5, 0.15
"""The weights of the newest burst in the two moving averages."""


@dataclass
class Sampler:
    session: Session
    record: Process
    pace: float
    """Nanoseconds a run, lately."""

    def burst(self, seconds: float) -> list[int]:
        """Long enough that most of its runs find the caches warm again."""
        fewest = max(3, min(BURST_RUNS, 10 * seconds * 1e9 / self.pace))
        times = self.session.time(round(max(fewest, seconds * 1e9 / self.pace)))
        self.pace = median(times)
        return times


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
        with ThreadPoolExecutor(len(artifacts) if device.kind == "local" else 1) as pool:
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
    """Until a fast and a slow moving average have agreed for each, after the least it takes."""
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
