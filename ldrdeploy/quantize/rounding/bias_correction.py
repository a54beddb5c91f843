"""Bias correction: removes the part of the outputs' error that is the same on every frame.

Only the last convolutions need it, because each layer's bias already cancels its own mean error.
"""

from collections.abc import Sequence

import numpy as np

from ldrdeploy.graph import Graph, ops
from ldrdeploy.quantize.analysis.probe import Floats, FrameStore, Image, Probe
from ldrdeploy.quantize.rounding.weights import add_to_bias

_FRAMES = 96
_DOUBT = 8
"""The correction is scaled down when there are few frames. With this many, it is halved."""


class BiasCorrection:
    def __init__(self, exact: Graph, frames: FrameStore) -> None:
        self._frames, self._names = frames, _last_linear_convolutions(exact)
        self._exact = _channel_means(exact, self._names, frames.sample(_FRAMES))

    def __call__(self, quantized: Graph) -> Graph:
        means = _channel_means(quantized, self._names, self._frames.sample(_FRAMES))
        nodes = (quantized[name] for name in self._names)
        return quantized.replacing(
            add_to_bias(node, quantized[node.inputs[0]], _steady_part(wanted - got))
            for node, wanted, got in zip(nodes, self._exact, means, strict=True)
        )


def _last_linear_convolutions(graph: Graph) -> list[str]:
    feed_convolutions: set[str] = set()
    for node in reversed(graph.nodes):
        if isinstance(node.op, ops.Conv) or node.name in feed_convolutions:
            feed_convolutions.update(node.inputs)
    return [
        node.name
        for node in graph.nodes
        if isinstance(node.op, ops.Conv)
        and (node.op.low, node.op.high) == (-np.inf, np.inf)
        and node.name not in feed_convolutions
    ]


def _channel_means(graph: Graph, names: Sequence[str], frames: Sequence[Image]) -> list[Floats]:
    """For each named tensor, the mean of each channel, with shape (frames, channels)."""
    if not names:
        return []
    probe = Probe(graph, names)
    means = [[tensor.mean((1, 2)) for tensor in probe(rgb).values()] for rgb in frames]
    return [np.array(rows) for rows in zip(*means, strict=True)]


def _steady_part(errors: Floats) -> Floats:
    """The median error, which a few frames without a document cannot distort.

    Frames on which the model gives NaN are left out, or they would turn the bias into NaN.
    """
    errors = errors[np.isfinite(errors).all(1)]
    if not len(errors):
        return np.zeros(errors.shape[1])
    return np.median(errors, 0) * len(errors) / (len(errors) + _DOUBT)
