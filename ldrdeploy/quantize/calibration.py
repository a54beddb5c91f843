"""The one quantizer: statistics taken once, and a graph for each set of constraints."""

from collections.abc import Collection, Iterable
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.graph import Graph, Node, Quantization
from ldrdeploy.quantize import forms
from ldrdeploy.quantize.arrangement import arrange
from ldrdeploy.quantize.correction import BiasCorrection
from ldrdeploy.quantize.equalize import equalize
from ldrdeploy.quantize.frames import FrameStore, Image
from ldrdeploy.quantize.lanes import copy_channels
from ldrdeploy.quantize.layers import integer_layer
from ldrdeploy.quantize.measuring import measure
from ldrdeploy.quantize.pixels import pixel_form, with_whole_mean
from ldrdeploy.quantize.plan import Plan, make_plan, only_moves
from ldrdeploy.quantize.ranges import choose_range
from ldrdeploy.quantize.scoring import Answers
from ldrdeploy.quantize.sharing import share_ranges
from ldrdeploy.quantize.sources import ErrorSources, find_error_sources
from ldrdeploy.quantize.statistics import Statistics

_GRADIENT_FRAMES = 64
_RANKING_FRAMES = 48
_FLOAT_FILL = 1 / 16
"""Where only weights are rounded, only tiny channels are stretched: the large weights that read
them would leave no bits for the rest of their rows."""

one_thread = threadpool_limits.wrap(limits=1, user_api="blas")
"""The matrices are small: more threads only spin, and make results depend on the core count."""
_no_warnings = np.errstate(all="ignore")
"""Harmless overflow is usual, as in the sigmoid of a large logit, and numpy's warning would name no
layer. A tensor that really overflows is refused, by its name, when the ranges are measured."""


class Calibration:
    """What a float graph does on some frames, from which it can be quantized for any target."""

    @one_thread
    @_no_warnings
    def __init__(self, graph: Graph, frames: Iterable[Image]) -> None:
        self.source = graph
        self.frames = FrameStore(frames, *graph.input.shape[1:])
        arranged = arrange(with_whole_mean(graph), self.frames.sample(_GRADIENT_FRAMES))
        self.graph = graph = arranged.graph
        """The source's function, in the form that rounds best."""
        plan = make_plan(graph)
        peaks, moments = measure(graph, plan, self.frames)
        ranges = {n: choose_range(graph[n], peaks[n], arranged.powers[n]) for n in peaks}
        self._statistics = Statistics(share_ranges(graph, plan, ranges, whole=False), moments)
        self._copies = arranged.copies
        self._correct = BiasCorrection(graph, self.frames)
        self.float_answers = Answers(self.source, self.frames)
        self._sources: dict[Constraints, ErrorSources] = {}

    @one_thread
    @_no_warnings
    def quantize(self, constraints: Constraints, raised: Collection[str] = ()) -> Graph:
        """The graph in INT8, but for the convolutions named in `raised`."""
        if constraints.weights == "float" or not make_plan(self.graph, raised).layers:
            return self.source
        return self._correct(_round(*self._prepare(constraints, raised), constraints))

    @one_thread
    @_no_warnings
    def error_sources(self, constraints: Constraints) -> ErrorSources:
        """How much each layer's weights and each tensor add to the error, with none raised."""
        if constraints not in self._sources:
            graph, plan, statistics = self._prepare(constraints, ())
            quantized = _round(graph, plan, statistics, constraints)
            frames = self.frames.sample(_RANKING_FRAMES)
            self._sources[constraints] = find_error_sources(graph, quantized, frames)
        return self._sources[constraints]

    def layer_errors(self, constraints: Constraints) -> dict[str, float]:
        """Each layer's share of the error of the outputs."""
        return self.error_sources(constraints).shares(self.graph)

    def _prepare(
        self, constraints: Constraints, raised: Collection[str]
    ) -> tuple[Graph, Plan, Statistics]:
        graph, statistics = self.graph, self._statistics
        plan = make_plan(graph, raised)
        if constraints.activations == "float":
            graph, statistics = equalize(graph, plan, statistics, _FLOAT_FILL)
            return graph, replace(plan, tensors=()), statistics
        statistics = statistics.selected(graph, self._copies)
        graph = copy_channels(graph, self._copies, statistics.ranges)
        if constraints.activations == "per_tensor":
            graph, statistics = equalize(graph, plan, statistics)
        return graph, plan, statistics


def _round(graph: Graph, plan: Plan, statistics: Statistics, constraints: Constraints) -> Graph:
    def form(node: Node, inputs: list[Quantization | None]) -> Quantization | None:
        if node is graph.input and plan.tensors:
            return pixel_form(node)
        if node.name not in plan.tensors:
            return None
        moved = forms.inherited(graph, node, inputs, constraints) if only_moves(node) else None
        return moved or forms.covering(node, statistics.ranges[node.name], constraints)

    done: dict[str, Node] = {}
    for node in graph.nodes:
        inputs = [done[name].quantization for name in node.inputs]
        node = replace(node, quantization=form(node, inputs))
        if node.name in plan.layers:
            sources = [done[name] for name in node.inputs]
            node = integer_layer(node, sources, statistics.moments[node.name], constraints)
        done[node.name] = node
    return graph.replacing(done.values())
