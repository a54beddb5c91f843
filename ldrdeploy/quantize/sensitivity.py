"""How much noise in each channel of each tensor would move the outputs."""

import math
from collections.abc import Collection, Sequence

import numpy as np

from ldrdeploy.core.progress import track
from ldrdeploy.graph import Graph, Node
from ldrdeploy.quantize.frames import Image
from ldrdeploy.quantize.gradients import backpropagate, random_direction, unclipped
from ldrdeploy.quantize.probe import Probe, Tensor
from ldrdeploy.quantize.statistics import Floats


class Sensitivity:
    """Of one tensor, per channel, summed over frames."""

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
    def harm(self) -> Floats:
        """In proportion to the squared error that rounding causes; it leaves clipped values be."""
        return self._active_power * (self._high - self._low) ** 2


class Geometry:
    """Of one tensor of a stream, between its channels."""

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


def observe(
    graph: Graph, tensors: Collection[str], streams: Collection[str], frames: Sequence[Image]
) -> tuple[dict[str, Sensitivity], dict[str, Geometry]]:
    """Backpropagate one random mixture of the outputs on each frame."""
    probe, random = Probe(graph, (node.name for node in graph.nodes)), np.random.default_rng(0)
    seen = {name: Sensitivity(graph[name]) for name in tensors}
    shapes = {name: Geometry(graph[name].shape.channels) for name in streams}
    for rgb in track(frames, "Measuring sensitivity"):
        values = probe(rgb)
        with np.errstate(all="ignore"):
            steps = backpropagate(graph, values, random_direction(graph, random))
            gradients = {node.name: gradient for node, gradient in steps if node.name in seen}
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
            if name in shapes:
                shapes[name].add(values[name], gradient, weight)
    return seen, shapes


def _power(tensor: Tensor) -> Floats:
    flat = tensor.reshape(len(tensor), -1)
    return np.vecdot(flat, flat).astype(np.float64)
