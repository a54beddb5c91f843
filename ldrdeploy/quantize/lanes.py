"""Spending spare vector lanes on copies of the channels whose rounding does most harm.

Copies are offset from each other by fractions of a step, so they round at different points, and
their mean has a finer grid than any of them: two copies make nine bits. Lanes that dead channels
left are free. More are bought a vector at a time, where they help most, within a budget of work.
"""

import heapq
from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph, Node
from ldrdeploy.quantize.bundles import Bundle, Selection, mixing_readers, select_channels
from ldrdeploy.quantize.plan import Plan
from ldrdeploy.quantize.statistics import Floats, Range

_LANES = 16
_EXTRA_WORK = 0.025
"""As estimated below. The lanes go to small tensors, where they take nearly twice that in time."""
_LEAST_RETURN = 2.0
"""A vector is bought only if it removes this many times as much of the harm as it adds of work."""
_COPY_POWER = 1.6
"""n copies would leave 1 / n**2 of the harm if their offsets stayed exact through every layer."""
_MOST_COPIES = 6
_WORK_PER_VALUE = 32
"""Narrowing and storing one value takes about as long as this many multiply-adds."""


def allot(harms: Floats, spare: int) -> NDArray[np.intp]:
    """How many lanes each channel gets, when `spare` more than one each are to be had."""
    counts = np.arange(1, max(_MOST_COPIES, 2 + spare // len(harms)))
    gains = -np.diff(np.append(counts, counts[-1] + 1) ** -_COPY_POWER)[:, None] * harms
    best = np.argsort(-gains.ravel(), kind="stable")[:spare]
    return 1 + np.bincount(best % len(harms), minlength=len(harms))


def harm_left(harms: Floats, spare: int) -> float:
    return float(harms @ allot(harms, spare) ** -_COPY_POWER)


def choose_spare_lanes(
    source: Graph,
    graph: Graph,
    plan: Plan,
    harm: Mapping[Bundle, Callable[[int], float]],
    total: float,
) -> dict[Bundle, int]:
    """How many lanes to add to each bundle of `graph`, which is `source` less its dead channels.

    `harm` gives what is left of each bundle's with so many, and `total` is that of all tensors.
    """
    live = {bundle: graph[bundle[0]].shape.channels for bundle in harm}
    spare = {b: min(-live[b] % _LANES, source[b[0]].shape.channels - live[b]) for b in harm}
    work = sum(
        _work_per_channel(source[name]) * source[name].shape.channels for name in plan.layers
    )

    def offer(bundle: Bundle) -> tuple[float, float, int, Bundle]:
        more = _LANES - (live[bundle] + spare[bundle]) % _LANES
        cost = more * _work_per_lane(graph, bundle) / work
        gain = (harm[bundle](spare[bundle]) - harm[bundle](spare[bundle] + more)) / total
        return -gain / cost, cost, more, bundle

    offers, budget = sorted(map(offer, harm)), _EXTRA_WORK
    while offers and -offers[0][0] > _LEAST_RETURN:
        _, cost, more, bundle = heapq.heappop(offers)
        if cost <= budget:
            budget -= cost
            spare[bundle] += more
            heapq.heappush(offers, offer(bundle))
    return spare


def copy_channels(graph: Graph, selection: Selection, ranges: Mapping[str, Range]) -> Graph:
    """Make the copies, and spread their biases over one step of their new `ranges`."""
    graph = select_channels(graph, selection)
    signs: dict[str, int] = {}
    nodes = []
    for node in graph.nodes:
        if node.name in selection and node.name in ranges:
            # An input brings its own offsets along, which opposite ones take out again.
            sign = signs[node.name] = -signs.get(node.inputs[-1], 1)
            channels = selection[node.name]
            place = np.arange(len(channels)) - np.searchsorted(channels, channels)
            offset = sign * ((place + 0.5) / np.bincount(channels)[channels] - 0.5)
            step = (ranges[node.name].high - ranges[node.name].low) / 255
            bias = (node.conv.bias + offset * step).astype(np.float32)
            nodes.append(replace(node, op=replace(node.conv, bias=bias)))
    return graph.replacing(nodes)


def _work_per_channel(node: Node) -> int:
    conv = node.conv
    # A depthwise filter cannot fill a dot product, nor share its loads between channels.
    products = conv.weight[0].size * (3 if conv.depthwise else 1)
    return (products + _WORK_PER_VALUE) * node.shape.height * node.shape.width


def _work_per_lane(graph: Graph, bundle: Bundle) -> int:
    reading = sum(
        reader.conv.weight[:, 0].size * reader.shape.height * reader.shape.width
        for name in bundle
        for reader in mixing_readers(graph, name)
    )
    return reading + sum(_work_per_channel(graph[name]) for name in bundle)
