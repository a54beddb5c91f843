"""The range that each channel is quantized over: a balance of rounding against clipping.

The largest values of frames are taken to have an exponential tail, fitted to the highest seen. A
wider range r clips less of that tail, at the price of coarser steps on all of the channel's pixels:

    clipping = rate * exp(-(r - threshold) / tail) * 2 * tail**2 * coherence
    rounding = active pixels * (r / 255)**2 / 12

So a channel that is rarely active gets room far beyond what was seen, and a large, busy one is cut.
"""

import math

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.quantize.forms import bounds
from ldrdeploy.quantize.measuring import Peaks
from ldrdeploy.quantize.statistics import Floats, Range

_TYPICAL_TAIL = 0.1
"""Relative to the peaks. A fitted tail is drawn towards it, as if this many frames had shown it:"""
_PRIOR_FRAMES = 4
_COHERENCE = 1 / 7
"""Times the side of the tensor: neighbouring pixels are clipped together, in the same direction."""
_QUIET = 0.25
"""A channel that was quiet may not be on other frames. It gets at least this share of a typical
range, both as it stands and in its effect on the outputs."""
_SMALLEST_RANGE = 1e-12
_NUDGE = 0.1


def choose_range(node: Node, peaks: Peaks, power: Floats) -> Range:
    """`power` is each channel's squared gradient, which tells how much its units are worth."""
    below, above = (_reach(node, peaks, side) for side in (peaks.below, peaks.above))
    span, worth = below + above, np.sqrt(power) + 1e-30
    least = _QUIET * np.minimum(np.quantile(span, 0.75), np.quantile(span * worth, 0.75) / worth)
    missing = np.maximum(np.maximum(least, _SMALLEST_RANGE) - span, 0)
    downwards = 0.5 if below.any() else 0.0
    lowest, highest = bounds(node)
    low = np.maximum(-below - missing * downwards, lowest)
    high: Floats = np.minimum(above + missing * (1 - downwards), highest)
    if isinstance(node.op, ops.Conv) and node.op.depthwise and lowest == 0:
        high = _with_level_at(node.op.bias, high, highest)
    return Range(low, high)


def _with_level_at(rest: Floats, high: Floats, highest: float) -> Floats:
    """Move each range a little, so that `rest` needs no rounding.

    A depthwise filter gives exactly its bias wherever its input is zero, often over whole regions.
    """
    moved = rest * 255 / np.maximum(np.floor(rest / high * 255), 1)
    return np.where(
        (moved >= high) & (moved <= np.minimum(high * (1 + _NUDGE), highest)), moved, high
    )


def _reach(node: Node, peaks: Peaks, highest: Floats) -> Floats:
    """Where the derivative of the harm is zero, on one side of zero."""
    threshold, count = highest.min(0), len(highest)
    prior = _PRIOR_FRAMES * _TYPICAL_TAIL * highest.mean(0)
    tail = ((highest - threshold).sum(0) + prior) / (count - 1 + _PRIOR_FRAMES)
    pixels = node.shape.height * node.shape.width
    clipping = _COHERENCE * math.sqrt(pixels) * tail * count / peaks.frames
    rounding = pixels * (peaks.active + 1e-5) * (threshold + 4 * tail) / (12 * 255**2)
    return threshold + tail * np.log(np.maximum(clipping / (rounding + 1e-300), 1))
