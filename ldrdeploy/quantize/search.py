"""The search for mixed precision: which layers to keep in float, at the least cost in time.

Layers are ranked by the error that keeping them in float removes, for each multiply-add that it
moves to float. The ranking is only an estimate, so every choice is then quantized and scored.

What the search will pay depends on what the calibration frames show. A loss that they prove is
removed whatever it costs. One that may be chance is removed only if that is cheap: a model with a
few unstable frames would otherwise end up all in float, chasing a difference that nobody can see.
"""

import math
from collections.abc import Callable, Mapping, Sequence

from ldrdeploy.quantize.scoring import Standing

Layers = tuple[str, ...]

_GOALS = (
    (Standing.SEEMS_OVER, math.inf),
    (Standing.SEEMS_WITHIN, 2.0),
    (Standing.PROVEN_WITHIN, 1.5),
)
"""Each standing to reach in turn, and by what factor reaching it may multiply the model's time."""
_FLOAT_SLOWDOWN = 7.0
"""About how many times as long a multiply-add takes in float as in INT8."""
_LAYER_OVERHEAD = 0.002
"""What converting a float layer's input and output costs, as a share of all multiply-adds."""
_PRUNING_ROUNDS = 3


class Search:
    """Chooses the layers to keep in float.

    `work` gives each layer's share of the multiply-adds. `groups` lists what may move to float in
    one step. For any float layers, `error` estimates the error that is left, which is quick, and
    `standing` measures it, which is slow.
    """

    def __init__(
        self,
        work: Mapping[str, float],
        groups: Sequence[Layers],
        error: Callable[[Layers], float],
        standing: Callable[[Layers], Standing],
    ) -> None:
        self._work, self._groups, self._error, self._standing = work, groups, error, standing

    def run(self) -> Layers:
        chosen: Layers = ()
        for goal, slowdown in _GOALS:
            if self._standing(chosen) < goal:
                steps = self._ranking(chosen, slowdown * self._time(chosen))
                chosen += self._cheapest(chosen, steps, goal)
        return chosen

    def _time(self, layers: Layers) -> float:
        """The estimated time with `layers` in float, as a multiple of the time all in INT8."""
        return 1 + (_FLOAT_SLOWDOWN - 1) * sum(self._work[name] for name in layers)

    def _ranking(self, chosen: Layers, time_limit: float) -> list[Layers]:
        """The steps that can follow `chosen` within `time_limit`, the best bargain first."""
        steps: list[Layers] = []
        while True:
            rests = (tuple(n for n in group if n not in chosen) for group in self._groups)
            error = self._error(chosen)
            bargains = {
                rest: (error - self._error(chosen + rest))
                / sum(self._work[name] + _LAYER_OVERHEAD for name in rest)
                for rest in dict.fromkeys(rests)
                if rest and self._time(chosen + rest) <= time_limit
            }
            if not bargains:
                return steps
            steps.append(max(bargains, key=bargains.__getitem__))
            chosen += steps[-1]

    def _cheapest(self, chosen: Layers, steps: Sequence[Layers], goal: Standing) -> Layers:
        """The layers of those `steps` that are needed to reach `goal`; none if all do not reach it.

        Of the shortest run of steps that reaches the goal, the last is surely needed, but those
        before it may only have been ranked too high. So the last is kept, and the search is
        repeated among the others. That finds one fragile layer wherever the ranking put it.
        """
        needed: Layers = ()

        def reaches(count: int) -> bool:
            return self._standing(sum(steps[:count], chosen) + needed) >= goal

        if (count := _first_true(reaches, len(steps))) is None:
            return ()
        for _ in range(_PRUNING_ROUNDS):
            if count == 0:
                break
            count -= 1
            needed = steps[count] + needed
            if reaches(0):
                count = 0
            elif count > 1 and reaches(count - 1):
                count = _first_true(reaches, count - 1) or 0
        return sum(steps[:count], ()) + needed


def _first_true(test: Callable[[int], bool], most: int) -> int | None:
    """The least count from 1 to `most` that passes `test`, or None if `most` does not.

    A few layers usually do, so the count is doubled until one passes, and then the gap is halved.
    """
    failed, passed = 0, most + 1
    while passed - failed > 1:
        count = (failed + passed) // 2 if passed <= most else min(2 * failed + 1, most)
        if test(count):
            passed = count
        else:
            failed = count
    return passed if passed <= most else None
