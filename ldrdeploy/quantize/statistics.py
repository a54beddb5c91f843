"""What rounding needs to know of the float model's tensors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph, Node
from ldrdeploy.quantize.bundles import Selection

Floats = NDArray[np.floating]


@dataclass(frozen=True, eq=False)
class Range:
    """Per channel. It always holds zero."""

    low: Floats
    high: Floats


@dataclass(frozen=True, eq=False)
class Moments:
    """Of the windows that a convolution reads, each laid out like one row of its weights."""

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
