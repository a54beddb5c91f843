"""One pass of the float model over the calibration frames, in memory that does not grow."""

import math

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import ModelError
from ldrdeploy.core.progress import track
from ldrdeploy.graph import Graph, Node
from ldrdeploy.quantize.frames import FrameStore
from ldrdeploy.quantize.plan import Plan
from ldrdeploy.quantize.probe import Probe, Tensor
from ldrdeploy.quantize.statistics import Floats, Moments

_PEAKS = 17
_FEWEST_WINDOWS = 6144
_WINDOWS_PER_WEIGHT = 32
_WINDOWS_PER_FRAME = 64
"""Where there are frames enough: windows of one frame resemble each other."""
_CLIPPED_WEIGHT = np.float32(1e-3)
"""Gives an output that is always clipped a mean all the same."""
_LARGEST_VALUE = 1e15
"""The squares of larger values would overflow when they are summed in float32."""


class Peaks:
    """How far each channel of a tensor went from zero, in the frames in which it went furthest."""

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
    graph: Graph, plan: Plan, frames: FrameStore
) -> tuple[dict[str, Peaks], dict[str, Moments]]:
    """Peaks come from every frame, and moments from random windows of a bounded number."""
    probe = Probe(graph, plan.tensors + plan.layers)
    peaks = {name: Peaks(graph[name].shape.channels, len(frames)) for name in plan.tensors}
    windows = {name: _WindowSums(graph[name], frames) for name in plan.layers}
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
    """Sums are taken about the first frame's mean, so that float32 does for their products."""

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
