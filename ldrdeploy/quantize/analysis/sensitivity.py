"""Estimates from gradients how far each channel's and each layer's rounding moves the outputs."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ldrdeploy.core.progress import track
from ldrdeploy.graph import Graph, Node, reference
from ldrdeploy.quantize.analysis.gradients import backpropagate, random_direction, unclipped
from ldrdeploy.quantize.analysis.int8_parts import int8_parts
from ldrdeploy.quantize.analysis.probe import Floats, Image, Probe, Tensor


class Sensitivity:
    """One tensor's effect on the outputs, for each channel, summed over frames."""

    def __init__(self, node: Node) -> None:
        self._op = node.op
        self._low, self._high, self._active_power = np.zeros((3, node.shape.channels))
        self.power = np.zeros(node.shape.channels)
        """The squared gradient of the outputs, summed over the pixels."""

    def add(self, value: Tensor, gradient: Tensor, weight: float) -> None:
        self._low = np.minimum(self._low, value.min((1, 2)))
        self._high = np.maximum(self._high, value.max((1, 2)))
        self.power += weight * _power(gradient)
        self._active_power += weight * _power(unclipped(self._op, value, gradient))

    @property
    def error(self) -> Floats:
        """Proportional to the squared error that rounding causes. Clipped values cause none."""
        return self._active_power * (self._high - self._low) ** 2


class Covariances:
    """The covariances between the channels of one tensor of a residual stream."""

    def __init__(self, channels: int) -> None:
        self._count, self._sums = 0, np.zeros(channels)
        self._products = np.zeros((channels, channels))
        self.effect = np.zeros((channels, channels))
        """The covariance of the gradient, whose diagonal is `Sensitivity.power`."""

    def add(self, value: Tensor, gradient: Tensor, weight: float) -> None:
        values, slopes = (t.reshape(len(t), -1).astype(np.float64) for t in (value, gradient))
        self._count += values.shape[1]
        self._sums += values.sum(1)
        self._products += values @ values.T
        self.effect += weight * (slopes @ slopes.T)

    @property
    def mean(self) -> Floats:
        return self._sums / max(self._count, 1)

    @property
    def spread(self) -> Floats:
        """The covariance of the values."""
        return self._products / max(self._count, 1) - np.outer(self.mean, self.mean)


def measure_sensitivity(
    graph: Graph, tensors: Collection[str], streams: Collection[str], frames: Sequence[Image]
) -> tuple[dict[str, Sensitivity], dict[str, Covariances]]:
    """Backpropagate one random mixture of the outputs on each frame."""
    probe, random = Probe(graph, (node.name for node in graph.nodes)), np.random.default_rng(0)
    seen = {name: Sensitivity(graph[name]) for name in tensors}
    covariances = {name: Covariances(graph[name].shape.channels) for name in streams}
    for rgb in track(frames, "Measuring sensitivity"):
        values = probe(rgb)
        with np.errstate(all="ignore"):
            backwards = backpropagate(graph, values, random_direction(graph, random))
            gradients = {node.name: gradient for node, gradient in backwards if node.name in seen}
            total = sum(
                float(_power(gradient) @ _power(values[name])) / gradient[0].size
                for name, gradient in gradients.items()
            )
        if not 0 < total < math.inf:
            continue
        # Drift is a mean of distances and not of their squares, so sensitive frames count less.
        weight = 1 / math.sqrt(total)
        for name, gradient in gradients.items():
            seen[name].add(values[name], gradient, weight)
            if name in covariances:
                covariances[name].add(values[name], gradient, weight)
    return seen, covariances


def _power(tensor: Tensor) -> Floats:
    flat = tensor.reshape(len(tensor), -1)
    return np.vecdot(flat, flat).astype(np.float64)


@dataclass(frozen=True)
class LayerErrors:
    """The outputs' mean error, divided among the weights and tensors whose rounding causes it."""

    weights: Mapping[str, float]
    """By layer."""
    tensors: Mapping[str, float]

    def total(self, graph: Graph, float_layers: Collection[str] = ()) -> float:
        """The error that remains when `float_layers` are kept in float."""
        parts = int8_parts(graph, float_layers)
        return sum(self.weights.get(name, 0) for name in parts.layers) + sum(
            self.tensors.get(name, 0) for name in parts.tensors
        )

    def shares(self, graph: Graph) -> dict[str, float]:
        """Each node's share of the error, from rounding its weights and its output."""
        whole = self.total(graph) or 1.0
        return {
            node.name: (self.weights.get(node.name, 0) + self.tensors.get(node.name, 0)) / whole
            for node in graph.nodes
            if node.name in self.weights or node.name in self.tensors
        }


def measure_layer_errors(exact: Graph, quantized: Graph, frames: Sequence[Image]) -> LayerErrors:
    """Weigh what each node adds to the error of its inputs by the gradient at that node.

    `exact` is the float graph whose tensors `quantized` approximates.
    """
    names = [node.name for node in exact.nodes]
    probes, random = (Probe(exact, names), Probe(quantized, names)), np.random.default_rng(0)
    layers = set(int8_parts(exact).layers)
    weights: dict[str, float] = defaultdict(float)
    tensors: dict[str, float] = defaultdict(float)
    for rgb in track(frames, "Ranking layers"):
        wanted, got = (probe(rgb) for probe in probes)
        errors = []
        for node, gradient in backpropagate(exact, wanted, random_direction(exact, random)):
            rounded, inputs = quantized[node.name], [got[name] for name in node.inputs]
            if node.name not in layers and not rounded.quantization:
                continue
            unrounded = reference.compute(rounded.op, inputs, node.shape)
            if node.name in layers:
                noise = unrounded - reference.compute(node.op, inputs, node.shape)
                errors.append((weights, node.name, float(np.vdot(gradient, noise)) ** 2))
            if rounded.quantization:
                noise = got[node.name] - unrounded
                errors.append((tensors, node.name, float(np.vdot(gradient, noise)) ** 2))
        distance = math.sqrt(sum(error for _, _, error in errors))
        for table, name, error in errors if 0 < distance < math.inf else ():
            table[name] += error / distance / len(frames)
    return LayerErrors(dict(weights), dict(tensors))
