"""The quantizer's passes, in the order in which they run.

These run once for a model, when a `Calibration` is made:

1. `round_input_mean` comes first, so that all that follows sees the image as the kernels will.
2. `drop_dead_channels` precedes all measuring, and makes room for duplicated channels.
3. `rotate_and_choose_copies` measures sensitivity. It mixes channels, which changes their ranges.
4. `measure`, `choose_range` and `share_ranges` therefore calibrate the ranges after it.

These run for each target's constraints, and for each choice of layers to keep in float:

5. `copy_channels` needs the ranges, because its copies are offset by fractions of a step.
6. `equalize` serves targets with one scale per tensor. It must see the copies, to stretch them too.
7. `allowances` serves our own kernels. It rounds the model once to learn which layers can afford
   the smaller weights that make 16-bit sums safe.
8. `integer_layer` rounds in the graph's order, because a layer's weights absorb its input's scales.
9. `BiasCorrection` comes last, because it measures the error that all the others leave.
"""

import logging
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.tasks import checkpoint
from ldrdeploy.graph import Graph, Node, Quantization
from ldrdeploy.quantize.analysis.int8_parts import Int8Parts, int8_parts, only_moves
from ldrdeploy.quantize.analysis.probe import FrameStore, Image
from ldrdeploy.quantize.analysis.ranges import choose_range, share_ranges
from ldrdeploy.quantize.analysis.sensitivity import LayerErrors, measure_layer_errors
from ldrdeploy.quantize.analysis.statistics import Statistics, measure
from ldrdeploy.quantize.rewrites.dead_channels import drop_dead_channels
from ldrdeploy.quantize.rewrites.duplication import copy_channels, rotate_and_choose_copies
from ldrdeploy.quantize.rewrites.equalization import equalize
from ldrdeploy.quantize.rewrites.input_mean import round_input_mean
from ldrdeploy.quantize.rounding.activations import covering, inherited, pixel_quantization
from ldrdeploy.quantize.rounding.bias_correction import BiasCorrection
from ldrdeploy.quantize.rounding.bounds import allowances
from ldrdeploy.quantize.rounding.weights import integer_layer
from ldrdeploy.quantize.scoring import Answers

_log = logging.getLogger(__name__)

_GRADIENT_FRAMES = 64
_RANKING_FRAMES = 48
_FLOAT_FILL = 1 / 16
"""Where only the weights are quantized, equalisation stretches a channel to just this share of
its tensor's range. Otherwise the large weights that read a tiny channel would leave no precision
for the rest of their rows."""

one_thread = threadpool_limits.wrap(limits=1, user_api="blas")
"""More BLAS threads would not help small matrices, and would make results depend on the cores."""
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
        centred = round_input_mean(graph)
        _log.debug("Rounded the input's mean: %s.", centred.input.op)
        graph = drop_dead_channels(centred)
        _log.debug("Dropped %d dead channels.", _channels(centred) - _channels(graph))
        rotated = rotate_and_choose_copies(centred, graph, self.frames.sample(_GRADIENT_FRAMES))
        _log.debug("Rotated the residual streams and chose the channels to duplicate.")
        self.graph = graph = rotated.graph
        """A float graph that computes the same function as `source`, rewritten to round well."""
        parts = int8_parts(graph)
        peaks, moments = measure(graph, parts, self.frames)
        ranges = {n: choose_range(graph[n], peaks[n], rotated.powers[n]) for n in peaks}
        self._statistics = Statistics(share_ranges(graph, parts, ranges, whole=False), moments)
        _log.debug("Calibrated the ranges of %d tensors.", len(ranges))
        self._copies = rotated.copies
        self._correct = BiasCorrection(graph, self.frames)
        self.float_answers = Answers(self.source, self.frames)
        self._layer_errors: dict[Constraints, LayerErrors] = {}

    @one_thread
    @_no_warnings
    def quantize(self, constraints: Constraints, float_layers: Collection[str] = ()) -> Graph:
        """The graph in INT8, but for the convolutions named in `float_layers`."""
        if constraints.weights == "float" or not int8_parts(self.graph, float_layers).layers:
            return self.source
        allowed = {}
        if constraints.own_arithmetic:
            allowed = allowances(self.graph, self.error_breakdown(constraints), float_layers)
        prepared = self._prepare(constraints, float_layers)
        graph = self._correct(_round(*prepared, constraints, allowed))
        _log.debug("Corrected the last layers' biases, which completes %s.", constraints)
        return graph

    @one_thread
    @_no_warnings
    def error_breakdown(self, constraints: Constraints) -> LayerErrors:
        """How much each layer's weights and each tensor add to the error when all are INT8.

        It is measured before any weights are bounded for 16-bit sums, which adds little to it.
        """
        if constraints not in self._layer_errors:
            graph, parts, statistics = self._prepare(constraints, ())
            quantized = _round(graph, parts, statistics, constraints, {})
            frames = self.frames.sample(_RANKING_FRAMES)
            self._layer_errors[constraints] = measure_layer_errors(graph, quantized, frames)
        return self._layer_errors[constraints]

    def layer_errors(self, constraints: Constraints) -> dict[str, float]:
        """Each layer's share of the error of the outputs."""
        return self.error_breakdown(constraints).shares(self.graph)

    def _prepare(
        self, constraints: Constraints, float_layers: Collection[str]
    ) -> tuple[Graph, Int8Parts, Statistics]:
        graph, statistics = self.graph, self._statistics
        parts = int8_parts(graph, float_layers)
        if constraints.activations == "float":
            graph, statistics = equalize(graph, parts, statistics, _FLOAT_FILL)
            _log.debug("Equalised the smallest channels, for float activations.")
            return graph, replace(parts, tensors=()), statistics
        statistics = statistics.selected(graph, self._copies)
        graph = copy_channels(graph, self._copies, statistics.ranges)
        _log.debug("Duplicated %d channels.", _channels(graph) - _channels(self.graph))
        if constraints.activations == "per_tensor":
            graph, statistics = equalize(graph, parts, statistics)
            _log.debug("Equalised the channels, for one scale per tensor.")
        return graph, parts, statistics


def _round(
    graph: Graph,
    parts: Int8Parts,
    statistics: Statistics,
    constraints: Constraints,
    allowed: Mapping[str, float],
) -> Graph:
    def quantization_of(node: Node, inputs: list[Quantization | None]) -> Quantization | None:
        if node is graph.input and parts.tensors:
            return pixel_quantization(node)
        if node.name not in parts.tensors:
            return None
        moved = inherited(graph, node, inputs, constraints) if only_moves(node) else None
        return moved or covering(node, statistics.ranges[node.name], constraints)

    done: dict[str, Node] = {}
    for node in graph.nodes:
        inputs = [done[name].quantization for name in node.inputs]
        node = replace(node, quantization=quantization_of(node, inputs))
        if node.name in parts.layers:
            checkpoint()
            sources = [done[name] for name in node.inputs]
            moments, allowance = statistics.moments[node.name], allowed.get(node.name, 0.0)
            node = integer_layer(node, sources, moments, constraints, allowance)
        done[node.name] = node
    _log.debug("Rounded %d layers and %d tensors.", len(parts.layers), len(parts.tensors))
    return graph.replacing(done.values())


def _channels(graph: Graph) -> int:
    return sum(node.shape.channels for node in graph.nodes)
