"""Contenders timed in turns, so that they share the machine's noise, and Markdown tables."""

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

OURS = "ldrdeploy"
RUNS_PER_TURN = 15
_LEAST_SHARE = 0.9
"""Of a core. With less, long calls are interrupted more than short ones, and ratios inflate."""

Key = TypeVar("Key")
Times = NDArray[np.float64]
"""Microseconds, one figure a round."""


class Contender(NamedTuple):
    run: Callable[[], object]
    """The leanest call of one inference, on the frame that `infer` was last given."""
    infer: Callable[[NDArray[np.uint8]], list[NDArray[np.floating]]]
    """One frame's outputs, in the model's order."""


def interleave(calls: Mapping[Key, Callable[[], object]], rounds: int) -> dict[Key, Times]:
    """The median of each call's turn in each round. The order of turns is shuffled every round."""
    medians = {key: np.empty(rounds) for key in calls}
    turns, random = list(calls.items()), np.random.default_rng(0)
    wall, cpu = time.perf_counter(), time.process_time()
    for number in range(rounds):
        random.shuffle(turns)
        for key, call in turns:
            medians[key][number] = _turn([call])[0]
    if (share := (time.process_time() - cpu) / (time.perf_counter() - wall)) < _LEAST_SHARE:
        print(f"**The machine is busy ({share:.0%} of a core): these times do not count.**\n")
    return medians


def in_order(calls: Sequence[Callable[[], object]], rounds: int) -> Times:
    """(rounds, calls), for calls that belong one after another."""
    return np.array([_turn(calls) for _ in range(rounds)])


def _turn(calls: Sequence[Callable[[], object]]) -> Times:
    clock = [time.perf_counter()]
    for call in [*calls] * RUNS_PER_TURN:
        call()
        clock.append(time.perf_counter())
    return 1e6 * np.median(np.diff(clock).reshape(RUNS_PER_TURN, -1), axis=0)


def relative_error(found: ArrayLike, expected: ArrayLike) -> float:
    """Of outputs by frame, against their spread between frames: 1 is no better than a constant."""
    found, expected = (np.reshape(values, (len(values), -1)) for values in (found, expected))
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected - expected.mean(0)))


def median(times: Times) -> str:
    return f"{np.median(times):.0f}"


def ratio(times: Times, base: Times) -> str:
    """The median of the rounds' ratios, and their quartiles."""
    low, middle, high = np.percentile(times / base, [25, 50, 75])
    return f"{middle:.2f} ({low:.2f} to {high:.2f})"


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "".join(f"| {' | '.join(map(str, cells))} |\n" for cells in lines)
