"""Mixed precision: meeting `--max-drop` by keeping some layers in float."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.errors import InputError
from ldrdeploy.graph import Graph
from ldrdeploy.quantize.calibration import Calibration
from ldrdeploy.quantize.plan import make_plan, plan_for
from ldrdeploy.quantize.scoring import Loss, Scorer, Standing, Truth
from ldrdeploy.quantize.search import Layers, Search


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
    """On the calibration frames that have a document. The gate judges the artifact on others."""
    met: bool
    """Whether the calibration frames prove that `graph` is within the budget."""


def fit_budget(
    calibration: Calibration,
    constraints: Constraints,
    max_drop: float,
    truths: Sequence[Truth] | None = None,
    precision: str = "auto",
) -> Fit:
    """Quantize, and with `precision` "auto" search for the layers to keep in float.

    `truths` holds each calibration frame's corners as fractions, or its mask, or None where it
    shows no document. Without it, the float model's outputs serve as truth.
    """
    forced = tuple(raised_layers(calibration.source, precision))
    if constraints.weights == "float":
        return Fit(calibration.source, (), 0.0, True)
    graph, scorer = calibration.graph, Scorer(calibration.float_answers, truths, max_drop)
    work = _work_shares(graph)

    @lru_cache(maxsize=1)
    def quantized(layers: frozenset[str]) -> Graph:
        return calibration.quantize(constraints, layers)

    @cache
    def loss(layers: frozenset[str]) -> Loss:
        return scorer.loss(quantized(layers))

    def standing(layers: Layers) -> Standing:
        return loss(frozenset(layers)).standing(max_drop)

    def error(layers: Layers) -> float:
        return calibration.error_sources(constraints).total(graph, layers)

    is_auto = precision.strip().lower() == "auto"
    chosen = Search(work, _groups(graph), error, standing).run() if is_auto else forced
    raised = tuple(
        RaisedLayer(
            name,
            (error(chosen[:place]) - error(chosen[: place + 1])) / (error(()) or 1),
            work.get(name, 0.0),
        )
        for place, name in enumerate(chosen)
    )
    layers, met = frozenset(chosen), standing(chosen) == Standing.PROVEN_WITHIN
    return Fit(quantized(layers), raised, loss(layers).drop, met)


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


def _work_shares(graph: Graph) -> dict[str, float]:
    """Each INT8 layer's share of the multiply-adds of all of them."""
    work = {name: graph[name].multiply_adds for name in make_plan(graph).layers}
    total = sum(work.values())
    return {name: count / total for name, count in work.items()}


def _groups(graph: Graph) -> list[Layers]:
    """Each layer alone, and then together the layers that keep a tensor quantized by reading it."""
    plan = make_plan(graph)
    readers: dict[str, list[str]] = {name: [] for name in plan.tensors}
    for layer in plan.layers:
        for tensor in plan_for(graph, [layer]).tensors:
            readers[tensor].append(layer)
    return [(name,) for name in plan.layers] + [tuple(names) for names in readers.values()]
