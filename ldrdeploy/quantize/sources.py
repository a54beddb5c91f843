"""Where a quantized graph's error comes from, layer by layer."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ldrdeploy.core.progress import track
from ldrdeploy.graph import Graph, reference
from ldrdeploy.quantize.frames import Image
from ldrdeploy.quantize.gradients import backpropagate, random_direction
from ldrdeploy.quantize.plan import make_plan
from ldrdeploy.quantize.probe import Probe


@dataclass(frozen=True)
class ErrorSources:
    """The mean error of the outputs, split among the roundings by their squares on each frame."""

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
    """Weigh what each node adds to the error of its inputs by the gradient at that node.

    `exact` is the float graph whose tensors `quantized` approximates.
    """
    names = [node.name for node in exact.nodes]
    probes, random = (Probe(exact, names), Probe(quantized, names)), np.random.default_rng(0)
    layers = set(make_plan(exact).layers)
    weights: dict[str, float] = defaultdict(float)
    tensors: dict[str, float] = defaultdict(float)
    for rgb in track(frames, "Ranking layers"):
        wanted, got = (probe(rgb) for probe in probes)
        harms = []
        for node, gradient in backpropagate(exact, wanted, random_direction(exact, random)):
            rounded, inputs = quantized[node.name], [got[name] for name in node.inputs]
            if node.name not in layers and not rounded.quantization:
                continue
            unrounded = reference.compute(rounded.op, inputs, node.shape)
            if node.name in layers:
                error = unrounded - reference.compute(node.op, inputs, node.shape)
                harms.append((weights, node.name, float(np.vdot(gradient, error)) ** 2))
            if rounded.quantization:
                error = got[node.name] - unrounded
                harms.append((tensors, node.name, float(np.vdot(gradient, error)) ** 2))
        distance = math.sqrt(sum(harm for _, _, harm in harms))
        for table, name, harm in harms if 0 < distance < math.inf else ():
            table[name] += harm / distance / len(frames)
    return ErrorSources(dict(weights), dict(tensors))
