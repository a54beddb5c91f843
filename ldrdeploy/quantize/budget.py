"""Meeting `--max-drop` by leaving the fewest layers in float."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

import numpy as np

from ldrdeploy.errors import InputError
from ldrdeploy.graph import Graph
from ldrdeploy.quantize.calibration import Calibration
from ldrdeploy.quantize.constraints import Constraints
from ldrdeploy.quantize.plan import make_plan
from ldrdeploy.quantize.scoring import Answer, Scorer
from ldrdeploy.quantize.sources import ErrorSources


@dataclass(frozen=True)
class RaisedLayer:
    name: str
    error_share: float
    """The part of INT8's error that went when it was raised after those before it."""
    work_share: float
    """Its part of the multiply-adds."""


@dataclass(frozen=True, eq=False)
class Fit:
    graph: Graph
    raised: tuple[RaisedLayer, ...]
    drop: float
    """On the calibration frames. This is no verdict: the gate judges the artifact on others."""
    met: bool


def fit_budget(
    calibration: Calibration,
    constraints: Constraints,
    max_drop: float,
    truths: Sequence[Answer] | None = None,
    precision: str = "auto",
) -> Fit:
    """Quantize, and with `precision` "auto" raise layers until at most `max_drop` is lost.

    `truths` holds each calibration frame's corners as fractions, or its mask, or None where it
    shows no document. Without it, the float model's outputs serve as truth.
    """
    graph = calibration.graph
    forced = raised_layers(calibration.source, precision)
    if constraints.weights == "float":
        return Fit(calibration.source, (), 0.0, True)
    scorer = Scorer(calibration.source, calibration.frames, truths)

    def attempt(raised: Sequence[str]) -> Fit:
        quantized = calibration.quantize(constraints, raised)
        drop, bound = scorer.drop(quantized, max_drop)
        layers = _describe(graph, raised, calibration.error_sources(constraints)) if raised else ()
        return Fit(quantized, layers, drop, bound <= max_drop)

    first = attempt(forced)
    if first.met or precision != "auto":
        return first
    order = _ranking(graph, calibration.error_sources(constraints))
    # Few layers usually do, so double the count until one passes, and then halve the gap.
    failed, passed, best = 0, len(order) + 1, first
    while passed - failed > 1:
        count = (failed + passed) // 2 if best.met else min(2 * failed + 1, len(order))
        if (fit := attempt(order[:count])).met:
            passed, best = count, fit
        else:
            failed = count
    return best


def raised_layers(graph: Graph, precision: str) -> list[str]:
    """The layers that a value of `--precision` leaves in float, whatever the budget."""
    layers = make_plan(graph).layers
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


def _ranking(graph: Graph, sources: ErrorSources) -> list[str]:
    """All layers, in the order in which raising them removes most error for each one raised.

    A tensor stays quantized while any integer layer reads it, so its readers also go together.
    """
    plan, order = make_plan(graph), list[str]()
    moves = [[name] for name in plan.layers] + [
        [reader.name for reader in graph.readers(name) if reader.name in plan.layers]
        for name in plan.tensors
    ]
    while moves := [rest for move in moves if (rest := [n for n in move if n not in order])]:
        moves = [list(move) for move in dict.fromkeys(map(tuple, moves))]
        error = sources.total(graph, order)
        gains = [(error - sources.total(graph, order + move)) / len(move) for move in moves]
        order += moves[np.argmax(gains)]
    return order


def _describe(
    graph: Graph, raised: Sequence[str], sources: ErrorSources
) -> tuple[RaisedLayer, ...]:
    left = np.array([sources.total(graph, raised[:count]) for count in range(len(raised) + 1)])
    work = {name: graph[name].multiply_adds for name in make_plan(graph).layers}
    return tuple(
        RaisedLayer(name, float(removed / (left[0] or 1)), work[name] / sum(work.values()))
        for name, removed in zip(raised, -np.diff(left), strict=True)
    )
