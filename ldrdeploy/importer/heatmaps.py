"""Decoding four corner heatmaps into `corners` and `scores`, with the graph's own operators.

Each corner is the centroid of the blob around the highest cell of its map:

    1. Each row's maximum gives the highest cell's row, and that row gives its column.
    2. The blob is the run of cells around it that stand above a fifth of the peak's height.
       A second peak lies beyond a gap, and so has no weight, however high or wide it is.
    3. Averaging the blob's columns gives a profile down the map, whose centroid is y.
       Averaging the blob's rows likewise gives x.

Only four reductions read the whole maps, and everything else works on single rows and columns. Core
ML may compute any of this in float16. So every value stays within the normal range of float16, and
no integer exceeds 2048, up to which float16 is exact.
"""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.terms import Term

Kind = Literal["logit", "probability", "distribution"]
"""A distribution is a map that sums to 1, as a softmax over its cells leaves it."""

_DOWN: ops.Axis = 1
_ACROSS: ops.Axis = 2
_PRESENT = 0.3
"""The probability that each of the four peaks must exceed, as in DocAligner's own decoding."""
_LEVEL = 0.2
"""Where a blob ends, as a share of its height above the background."""
_EDGE_LEVEL = 0.8
"""Restores the symmetry of a blob that the map's edge cuts off.

The blob is then ended at this share of its height at the edge. Otherwise its centroid would lie too
far inside the map.
"""
_HIGHEST_LOGIT = 8.0
_SMALLEST = 2.0**-14
"""The smallest normal float16."""
_LONGEST = 2048.0
_PEAK_MARGIN = 2.0**-10
"""A peak's probability is kept this far from 0 and 1, since float16 cannot get closer to 1."""


def decode(draft: DraftGraph, heatmaps: Node, kind: Kind) -> dict[str, Node]:
    """`corners` in fractions and in the maps' order, and `scores`: one logit of presence."""
    maps = Term(draft, heatmaps)
    row_peaks = maps.reduce("max", _ACROSS)
    peak = row_peaks.reduce("max", _DOWN)
    down = _Line.through_highest(row_peaks, peak, _DOWN)
    row = (maps * down.anchor).reduce("sum", _DOWN)
    across = _Line.through_highest(row, row.reduce("max", _ACROSS), _ACROSS)

    heights = _Heights(peak, row_peaks.reduce("min", _DOWN), kind)
    columns = across.blob(heights.of(row))
    rows = down.blob(heights.of((maps * columns).reduce("sum", _ACROSS)))
    columns = across.blob(heights.of((maps * rows).reduce("sum", _DOWN)))

    centres = [across.centroid(columns).node, down.centroid(rows).node]
    pairs = draft.add(ops.Concat(_ACROSS), centres, (4, 1, 2))
    return {
        "corners": draft.add(ops.Reshape(), [pairs], (8, 1, 1)),
        "scores": _presence(peak.reduce("min", 0), kind, math.prod(heatmaps.shape[1:])).node,
    }


def _presence(weakest: Term, kind: Kind, cells: int) -> Term:
    """A logit that is positive where all four corners are seen."""
    if kind == "distribution":
        # A flat map has 1 / cells everywhere, and a perfect peak has 1. The threshold lies a third
        # of the way between those, on a logarithmic scale.
        return weakest.clip(_SMALLEST, 1).apply("log") + 2 / 3 * math.log(cells)
    logit = weakest if kind == "logit" else weakest.logit(_PEAK_MARGIN)
    return logit + math.log((1 - _PRESENT) / _PRESENT)


class _Heights:
    """Turns a map's values into heights, which are 0 at its background and 1 at its peak."""

    def __init__(self, peak: Term, background: Term, kind: Kind) -> None:
        # Logits far from zero are moved towards it, where the sigmoid still tells them apart.
        self._shift = peak - peak.clip(0, _HIGHEST_LOGIT) if kind == "logit" else None
        self._background = self._probability(background)
        self._span = (self._probability(peak) - self._background).clip(_SMALLEST, 2)

    def of(self, values: Term) -> Term:
        return (self._probability(values) - self._background) / self._span

    def _probability(self, values: Term) -> Term:
        return (values - self._shift).apply("sigmoid") if self._shift else values


@dataclass(frozen=True)
class _Line:
    """The cells along one axis of the maps, as seen from each map's highest cell."""

    axis: ops.Axis
    position: Term
    """The index of the highest cell."""
    offsets: Term
    """Each cell's index, less `position`."""
    anchor: Term
    """1 at the highest cell, and 0 elsewhere."""
    nearness: Term
    """Grows towards the highest cell. It is negative before that cell, and positive from it on."""

    @classmethod
    def through_highest(cls, profile: Term, top: Term, axis: ops.Axis) -> "_Line":
        """Find the highest cell. In a tie the first one is taken, never a point between them."""
        indices = profile.along(axis, np.arange(profile.node.shape[axis]))
        # Applying the step function twice detects a difference as small as 2**-28. Doing that at
        # once would need a factor too large for float16.
        is_lower = _step(_step(top - profile, _SMALLEST), _SMALLEST)
        position = (is_lower * _LONGEST + indices).reduce("min", axis)
        offsets = indices - position
        anchor = (offsets.apply("abs") * -1 + 1).clip(0, 1)
        nearness = offsets.along(axis, np.array([_LONGEST])) / (offsets + 0.5)
        return cls(axis, position, offsets, anchor, nearness)

    def blob(self, heights: Term) -> Term:
        """Weights that sum to 1 over the run of high cells around the highest."""
        is_gap = _step(heights * -1 + _LEVEL, 2**-8)
        gaps = is_gap * self.nearness
        nearer_after = self.nearness - gaps.reduce("max", self.axis)
        nearer_before = gaps.reduce("min", self.axis) - self.nearness
        run = heights * _step(nearer_after.combine("max", nearer_before), 2**-10)

        edges = np.zeros(heights.node.shape[self.axis])
        edges[[0, -1]] = _EDGE_LEVEL
        level = (run * run.along(self.axis, edges)).reduce("max", self.axis).clip(_LEVEL, 1)
        # The highest cell always has some weight, so that even a flat map gives a finite corner.
        weights = (run - level).clip(0, 1) + self.anchor * 2**-12
        return weights / weights.reduce("sum", self.axis)

    def centroid(self, weights: Term) -> Term:
        """As a fraction of the map, in which cell i covers i to i + 1."""
        shift = (weights * self.offsets).reduce("sum", self.axis)
        return (shift + 0.5 + self.position) * (1 / weights.node.shape[self.axis])


def _step(values: Term, width: float) -> Term:
    """A step function: 0 for values up to 0, and 1 for values from `width` on."""
    return values.clip(0, width) * (1 / width)
