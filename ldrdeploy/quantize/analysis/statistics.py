"""Measures the float model's tensors in one pass over the frames, in constant memory."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import ModelError
from ldrdeploy.core.progress import track
from ldrdeploy.graph import Graph, Node
from ldrdeploy.quantize.analysis.channel_groups import Selection
from ldrdeploy.quantize.analysis.int8_parts import Int8Parts
from ldrdeploy.quantize.analysis.probe import Floats, FrameStore, Probe, Tensor

_PEAKS = 17
_FEWEST_WINDOWS = 6144
_WINDOWS_PER_WEIGHT = 32
_WINDOWS_PER_FRAME = 64
"""Windows of one frame are alike, so only this many are taken if there are enough frames."""
_CLIPPED_WEIGHT = np.float32(1e-3)
"""A clipped output still counts this much, so that one that is always clipped has a mean too."""
_LARGEST_VALUE = 1e15
"""The squares of larger values would overflow when they are summed in float32."""


@dataclass(frozen=True, eq=False)
class Range:
    """The lowest and highest value of each channel. The range always includes zero."""

    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean and covariance of a convolution's input windows, laid out like its weights."""

    mean: Floats
    """(groups, outputs, window): over the pixels at which that output is not clipped."""
    covariance: Floats
    """(groups, window, window)."""

    def scaled(self, gain: Floats) -> "Moments":
        """The moments that result if each input channel is multiplied by its gain."""
        factor = gain.repeat(self.mean[:, 0].size // len(gain)).reshape(len(self.mean), 1, -1)
        return Moments(self.mean * factor, self.covariance * factor * factor.mT)

    def selected(self, node: Node, selection: Selection) -> "Moments":
        """These moments of `node`, for the layer that `select_channels` makes of it."""
        conv, mean, covariance = node.conv, self.mean, self.covariance
        rows = selection.get(node.name, slice(None))
        if conv.depthwise:
            return Moments(mean[rows], covariance[rows])
        if (channels := selection.get(node.inputs[0])) is not None:
            columns = np.arange(mean.shape[2]).reshape(conv.weight.shape[1], -1)[channels].ravel()
            mean, covariance = mean[..., columns], covariance[:, columns][..., columns]
        return Moments(mean[:, rows], covariance)


@dataclass(frozen=True, eq=False)
class Statistics:
    ranges: Mapping[str, Range]
    """By tensor."""
    moments: Mapping[str, Moments]
    """By layer."""

    def selected(self, graph: Graph, selection: Selection) -> "Statistics":
        """These statistics of `graph`, for the graph that `select_channels` makes of it."""
        ranges = dict(self.ranges)
        for name, channels in selection.items():
            ranges[name] = Range(ranges[name].low[channels], ranges[name].high[channels])
        moments = {name: old.selected(graph[name], selection) for name, old in self.moments.items()}
        return Statistics(ranges, moments)


class Peaks:
    """Each channel's highest and lowest values, from the frames in which they were most extreme."""

    def __init__(self, channels: int, frames: int) -> None:
        self.frames = frames
        self.below, self.above = np.zeros((2, min(1 + frames // 4, _PEAKS), channels))
        self.active = np.zeros(channels)
        """The share of the values that are not zero."""

    def add(self, tensor: Tensor) -> None:
        channels = np.arange(len(tensor))
        for kept, peak in ((self.below, -tensor.min((1, 2))), (self.above, tensor.max((1, 2)))):
            least = kept.argmin(0), channels
            kept[least] = np.maximum(kept[least], peak)
        some_rows = tensor[:, :: 1 + tensor.shape[1] // 16]
        self.active += (some_rows != 0).mean((1, 2)) / self.frames


def measure(
    graph: Graph, parts: Int8Parts, frames: FrameStore
) -> tuple[dict[str, Peaks], dict[str, Moments]]:
    """Measure the peaks on every frame, and the moments on a limited number of random windows."""
    probe = Probe(graph, parts.tensors + parts.layers)
    peaks = {name: Peaks(graph[name].shape.channels, len(frames)) for name in parts.tensors}
    windows = {name: _WindowSums(graph[name], frames) for name in parts.layers}
    for index, rgb in enumerate(track(frames, "Measuring ranges", len(frames))):
        tensors = probe(rgb)
        for name, seen in peaks.items():
            seen.add(tensors[name])
            _check_size(name, np.maximum(seen.below, seen.above), index)
        for name, sums in windows.items():
            if index in sums.frames:
                if name not in peaks:
                    _check_size(name, tensors[name], index)
                sums.add(tensors[graph[name].inputs[0]], tensors[name])
    return peaks, {name: sums.moments() for name, sums in windows.items()}


def _check_size(name: str, values: Floats, frame: int) -> None:
    largest = float(np.abs(values).max())
    if not math.isfinite(largest):
        raise ModelError(
            f"The float model's {name} is infinite or NaN on calibration frame {frame + 1}."
        )
    if largest > _LARGEST_VALUE:
        raise ModelError(
            f"The float model's {name} reaches {largest:.0e} on calibration frame {frame + 1}, "
            "which is too large to quantize. Check that its training did not diverge."
        )


class _WindowSums:
    """Accumulates a convolution's `Moments`. The first frame's mean is subtracted from every
    window, which keeps the sums of products accurate in float32."""

    def __init__(self, node: Node, frames: FrameStore) -> None:
        self._conv, self._width = node.conv, node.shape.width
        self._random = np.random.default_rng(0)
        groups, size = self._conv.groups, self._conv.weight[0].size
        wanted = max(_FEWEST_WINDOWS, _WINDOWS_PER_WEIGHT * size)
        pixels = node.shape.height * node.shape.width
        self._per_frame = min(pixels, max(_WINDOWS_PER_FRAME, wanted // len(frames)))
        self.frames = set(frames.spread(wanted // self._per_frame))
        self._origin = np.zeros((groups, size, 1), np.float32)
        self._count, self._sums = 0, np.zeros((groups, size, 1))
        self._products = np.zeros((groups, size, size), np.float32)
        self._active_counts = np.zeros((groups, node.shape.channels // groups, 1))
        self._active_sums = np.zeros((groups, node.shape.channels // groups, size), np.float32)

    def add(self, source: Tensor, output: Tensor) -> None:
        places = self._random.permutation(output[0].size)[: self._per_frame]
        windows = self._windows(source, places)
        if not self._count:
            self._origin = windows.mean(2, keepdims=True)
        windows -= self._origin
        self._count += len(places)
        self._sums += windows.sum(2, keepdims=True)
        self._products += windows @ windows.mT
        results = output.reshape(*self._active_sums.shape[:2], -1).take(places, 2)
        active = ((results > self._conv.low) & (results < self._conv.high)) + _CLIPPED_WEIGHT
        self._active_counts += active.sum(2, keepdims=True)
        self._active_sums += active @ windows.mT

    def moments(self) -> Moments:
        offset = self._sums / self._count
        return Moments(
            self._origin.mT + self._active_sums / self._active_counts,
            self._products / self._count - offset * offset.mT,
        )

    def _windows(self, source: Tensor, places: NDArray[np.int64]) -> Tensor:
        """(groups, window, places), for places of the output in row-major order."""
        conv, (channels, height, width) = self._conv, source.shape
        corners = np.array(divmod(places, self._width)).T * conv.strides - conv.pads[:2]
        taps = np.array(list(np.ndindex(conv.kernel))) * conv.dilations
        rows, columns = (corners[:, None] + taps).T
        windows = source.reshape(channels, -1).take(rows * width + columns, 1, mode="clip")
        if any(conv.pads):
            windows *= (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
        return windows.reshape(conv.groups, -1, len(places))
