"""Where a quantized graph's error comes from, layer by layer."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from ldrdeploy.graph import Graph, reference
from ldrdeploy.progress import track
from ldrdeploy.quantize.frames import Image
from ldrdeploy.quantize.gradients import backpropagate, random_direction
from ldrdeploy.quantize.plan import conv_of, make_plan
from ldrdeploy.quantize.probe import Probe, Tensor


@dataclass(frozen=True)
class ErrorSources:
    """The mean squared error of the outputs that each rounding would cause on its own."""

    weights: Mapping[str, float]
    """By layer."""
    tensors: Mapping[str, float]

    def total(self, graph: Graph, raised: Collection[str] = ()) -> float:
        """What is left with some layers in float."""
        plan = make_plan(graph, raised)
        return sum(self.weights.get(name, 0) for name in plan.layers) + sum(
            self.tensors.get(name, 0) for name in plan.tensors
        )

    def shares(self, graph: Graph) -> dict[str, float]:
        """Each node's part of the whole, for its weights and for rounding what it writes."""
        whole = self.total(graph) or 1.0
        return {
            node.name: (self.weights.get(node.name, 0) + self.tensors.get(node.name, 0)) / whole
            for node in graph.nodes
            if node.name in self.weights or node.name in self.tensors
        }


def find_error_sources(exact: Graph, quantized: Graph, frames: Sequence[Image]) -> ErrorSources:
    """Make each node's own errors on exact inputs, and weigh them by the gradient at that node.

    `exact` is the float graph whose tensors `quantized` approximates.
    """
    probe, random = Probe(exact, (node.name for node in exact.nodes)), np.random.default_rng(0)
    layers = set(make_plan(exact).layers)
    weights: dict[str, float] = defaultdict(float)
    tensors: dict[str, float] = defaultdict(float)

    def harm(gradient: Tensor, error: Tensor) -> float:
        # Channels err independently, so this is a steadier estimate than the square of the sum.
        return float(np.square((gradient * error).sum((1, 2))).sum()) / len(frames)

    for rgb in track(frames, "Ranking layers"):
        values = probe(rgb)
        for node, gradient in backpropagate(exact, values, random_direction(exact, random)):
            rounded, value = quantized[node.name], values[node.name]
            if node.name in layers:
                conv = replace(conv_of(rounded), integer=None)
                result = reference.compute(conv, [values[name] for name in node.inputs], node.shape)
                weights[node.name] += harm(gradient, result - value)
            if form := rounded.quantization:
                result = reference.dequantize(reference.quantize(value, form), form)
                tensors[node.name] += harm(gradient, result - value)
    return ErrorSources(dict(weights), dict(tensors))
