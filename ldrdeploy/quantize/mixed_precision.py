"""Mixed precision: meeting `--max-drop` by keeping some layers in float.

Layers are ranked by the error that keeping them in float removes, for each multiply-add that it
moves to float. The ranking is only an estimate, so every choice is then quantized and scored.

What the search will pay depends on what the calibration frames show. A loss that they prove is
removed whatever it costs. One that may be chance is removed only if that is cheap: a model with a
few unstable frames would otherwise end up all in float, chasing a difference that nobody can see.
"""

import logging
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.tasks import checkpoint
from ldrdeploy.graph import Graph
from ldrdeploy.quantize.analysis.int8_parts import int8_parts, parts_for_layers
from ldrdeploy.quantize.passes import Calibration
from ldrdeploy.quantize.scoring import FrameLabel, Loss, LossMeter, Standing

_log = logging.getLogger(__name__)

Layers = tuple[str, ...]

_GOALS = (
    (Standing.SEEMS_OVER, math.inf),
    (Standing.SEEMS_WITHIN, 2.0),
    (Standing.PROVEN_WITHIN, 1.5),
)
"""The standings to reach in turn, each with the largest slowdown that is accepted for it."""
_FLOAT_SLOWDOWN = 7.0
"""About how many times as long a multiply-add takes in float as in INT8."""
_LAYER_OVERHEAD = 0.002
"""What converting a float layer's input and output costs, as a share of all multiply-adds."""
_PRUNING_ROUNDS = 3


@dataclass(frozen=True)
class FloatLayer:
    name: str
    error_share: float
    """The share of INT8's error that keeping it in float removes, after those listed before it."""
    work_share: float
    """Its share of the multiply-adds."""


@dataclass(frozen=True, eq=False)
class Fit:
    graph: Graph
    float_layers: tuple[FloatLayer, ...]
    drop: float
    """The accuracy lost on the calibration frames with a document. The gate uses other frames."""
    met: bool
    """Whether the calibration frames prove that `graph` is within the budget."""


def fit_budget(
    calibration: Calibration,
    constraints: Constraints,
    max_drop: float,
    truths: Sequence[FrameLabel] | None = None,
    precision: str = "auto",
) -> Fit:
    """Quantize, and with `precision` "auto" search for the layers to keep in float.

    `truths` holds each calibration frame's corners as fractions, or its mask, or None where it
    shows no document. Without it, the float model's outputs serve as truth.
    """
    forced = tuple(forced_float_layers(calibration.source, precision))
    if constraints.weights == "float":
        return Fit(calibration.source, (), 0.0, True)
    graph, scorer = calibration.graph, LossMeter(calibration.float_answers, truths, max_drop)
    work = _work_shares(graph)

    @lru_cache(maxsize=1)
    def quantized(layers: frozenset[str]) -> Graph:
        return calibration.quantize(constraints, layers)

    @cache
    def loss(layers: frozenset[str]) -> Loss:
        return scorer.loss(quantized(layers))

    def standing(layers: Layers) -> Standing:
        measured = loss(frozenset(layers))
        result = measured.standing(max_drop)
        _log.debug("With %s in float, the drop is %.5f: %s.", layers, measured.drop, result.name)
        return result

    def error(layers: Layers) -> float:
        return calibration.error_breakdown(constraints).total(graph, layers)

    is_auto = precision.strip().lower() == "auto"
    chosen = PrecisionSearch(work, _groups(graph), error, standing).run() if is_auto else forced
    float_layers = tuple(
        FloatLayer(
            name,
            (error(chosen[:place]) - error(chosen[: place + 1])) / (error(()) or 1),
            work.get(name, 0.0),
        )
        for place, name in enumerate(chosen)
    )
    layers, met = frozenset(chosen), standing(chosen) == Standing.PROVEN_WITHIN
    return Fit(quantized(layers), float_layers, loss(layers).drop, met)


def forced_float_layers(graph: Graph, precision: str) -> list[str]:
    """The layers that a value of `--precision` leaves in float, whatever the budget."""
    layers = int8_parts(graph).layers
    keyword = precision.strip().lower()
    if keyword in ("auto", "int8", "float"):
        return list(layers) if keyword == "float" else []
    chosen = set()
    for pattern in re.split(r"[,\s]+", precision.strip(", ")):
        matches = [name for name in layers if fnmatchcase(name, pattern)]
        if not matches:
            raise InputError(
                f"--precision: no INT8 layer matches {pattern!r}. Give auto, int8, float, or "
                f"layers to keep in float, such as {', '.join(layers[:2])}."
            )
        chosen.update(matches)
    return [name for name in layers if name in chosen]


def _work_shares(graph: Graph) -> dict[str, float]:
    """Each INT8 layer's share of the multiply-adds of all of them."""
    work = {name: graph[name].multiply_adds for name in int8_parts(graph).layers}
    total = sum(work.values())
    return {name: count / total for name, count in work.items()}


def _groups(graph: Graph) -> list[Layers]:
    """The sets of layers that may move to float together: each single layer, and all the readers
    of each quantized tensor, since the tensor becomes float only when they all do."""
    parts = int8_parts(graph)
    readers: dict[str, list[str]] = {name: [] for name in parts.tensors}
    for layer in parts.layers:
        for tensor in parts_for_layers(graph, [layer]).tensors:
            readers[tensor].append(layer)
    return [(name,) for name in parts.layers] + [tuple(names) for names in readers.values()]


class PrecisionSearch:
    """Chooses the layers to keep in float.

    `work` gives each layer's share of the multiply-adds. `groups` lists what may move to float
    together. For any float layers, `error` estimates the error that is left, which is quick, and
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
                moves = self._ranking(chosen, slowdown * self._time(chosen))
                added = self._cheapest(chosen, moves, goal)
                _log.debug("Ranked %s, and chose %s to reach %s.", moves, added, goal.name)
                chosen += added
        return chosen

    def _time(self, layers: Layers) -> float:
        """The estimated time with `layers` in float, as a multiple of the time all in INT8."""
        return 1 + (_FLOAT_SLOWDOWN - 1) * sum(self._work[name] for name in layers)

    def _ranking(self, chosen: Layers, time_limit: float) -> list[Layers]:
        """The moves that can follow `chosen` within `time_limit`, the most profitable first."""
        moves: list[Layers] = []
        while True:
            checkpoint()
            rests = (tuple(n for n in group if n not in chosen) for group in self._groups)
            error = self._error(chosen)
            gains = {
                rest: (error - self._error(chosen + rest))
                / sum(self._work[name] + _LAYER_OVERHEAD for name in rest)
                for rest in dict.fromkeys(rests)
                if rest and self._time(chosen + rest) <= time_limit
            }
            if not gains:
                return moves
            moves.append(max(gains, key=gains.__getitem__))
            chosen += moves[-1]

    def _cheapest(self, chosen: Layers, moves: Sequence[Layers], goal: Standing) -> Layers:
        """The layers of those `moves` that are needed to reach `goal`; none if all do not reach it.

        Of the shortest run of moves that reaches the goal, the last is surely needed, but those
        before it may only have been ranked too high. So the last is kept, and the search is
        repeated among the others. That finds one fragile layer wherever the ranking put it.
        """
        needed: Layers = ()

        def reaches(count: int) -> bool:
            return self._standing(sum(moves[:count], chosen) + needed) >= goal

        if (count := _first_true(reaches, len(moves))) is None:
            return ()
        for _ in range(_PRUNING_ROUNDS):
            if count == 0:
                break
            count -= 1
            needed = moves[count] + needed
            _log.debug("%s must be in float. Trying without the layers before.", moves[count])
            if reaches(0):
                count = 0
            elif count > 1 and reaches(count - 1):
                count = _first_true(reaches, count - 1) or 0
        return sum(moves[:count], ()) + needed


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
