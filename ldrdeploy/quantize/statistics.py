"""What the float model's tensors look like on the calibration frames."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.errors import ModelError
from ldrdeploy.graph import Graph, Node
from ldrdeploy.progress import track
from ldrdeploy.quantize.frames import FrameStore
from ldrdeploy.quantize.plan import Plan, conv_of
from ldrdeploy.quantize.probe import Probe, Tensor

Floats = NDArray[np.floating]

_MOMENT_FRAMES = 256
_WINDOWS_PER_FRAME = 128


@dataclass(frozen=True, eq=False)
class Range:
    """Per channel. It always holds zero."""

    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """Of the windows that a convolution reads, each laid out like one row of its weights."""

    mean: Floats
    """(groups, window)."""
    covariance: Floats
    """(groups, window, window)."""

    def scaled(self, gain: Floats) -> "Moments":
        """The moments that result if each input channel is multiplied by its gain."""
        factor = gain.repeat(self.mean.size // len(gain)).reshape(self.mean.shape)
        return Moments(self.mean * factor, self.covariance * factor[:, None] * factor[..., None])


@dataclass(frozen=True, eq=False)
class Statistics:
    ranges: Mapping[str, Range]
    """By tensor."""
    moments: Mapping[str, Moments]
    """By layer."""


def measure(graph: Graph, plan: Plan, frames: FrameStore) -> Statistics:
    """Ranges come from every frame, and moments from random windows of a bounded number."""
    probe = Probe(graph, plan.tensors)
    low = {name: np.zeros(graph[name].shape.channels) for name in plan.tensors}
    high = {name: zeros.copy() for name, zeros in low.items()}
    windows = {name: _WindowSums(graph[name]) for name in plan.layers}
    chosen = set(frames.spread(_MOMENT_FRAMES))
    for index, rgb in enumerate(track(frames, "Measuring ranges", len(frames))):
        tensors = probe(rgb)
        for name, tensor in tensors.items():
            np.minimum(low[name], tensor.min((1, 2)), out=low[name])
            np.maximum(high[name], tensor.max((1, 2)), out=high[name])
            if not np.isfinite(high[name] - low[name]).all():
                raise ModelError(f"{name} is not finite on calibration frame {index + 1}.")
        if index in chosen:
            for name, sums in windows.items():
                sums.add(tensors[graph[name].inputs[0]])
    return Statistics(
        {name: Range(low[name], high[name]) for name in plan.tensors},
        {name: sums.moments() for name, sums in windows.items()},
    )


class _WindowSums:
    def __init__(self, node: Node) -> None:
        self._conv, self._shape = conv_of(node), node.shape
        self._random = np.random.default_rng(0)
        self._origin: Tensor | None = None
        self._count = 0
        size = self._conv.weight[0].size
        self._sums = np.zeros((self._conv.groups, size))
        self._products = np.zeros((self._conv.groups, size, size), np.float32)

    def add(self, source: Tensor) -> None:
        windows = self._windows(source)
        if self._origin is None:
            self._origin = windows.mean(2, keepdims=True)
        windows -= self._origin
        self._count += windows.shape[2]
        self._sums += windows.sum(2)
        self._products += windows @ windows.mT

    def moments(self) -> Moments:
        assert self._origin is not None
        offset = self._sums / self._count
        covariance = self._products / self._count - offset[:, None] * offset[..., None]
        return Moments(self._origin[..., 0] + offset, covariance)

    def _windows(self, source: Tensor) -> Tensor:
        """(groups, window, positions)."""
        conv, (_, height, width) = self._conv, self._shape
        places = self._random.permutation(height * width)[:_WINDOWS_PER_FRAME]
        rows, columns = (
            place * stride + tap.reshape(-1, 1) * dilation - pad
            for place, stride, tap, dilation, pad in zip(
                divmod(places, width),
                conv.strides,
                np.indices(conv.kernel),
                conv.dilations,
                conv.pads[:2],
                strict=True,
            )
        )
        flat = source.reshape(len(source), -1)
        windows = flat.take(rows * source.shape[2] + columns, 1, mode="clip")
        if any(conv.pads):
            windows *= (
                (rows >= 0)
                & (rows < source.shape[1])
                & (columns >= 0)
                & (columns < source.shape[2])
            )
        return windows.reshape(conv.groups, -1, len(places))
