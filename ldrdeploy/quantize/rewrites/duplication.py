"""Channel duplication: the channels whose rounding causes most error are computed several times.

Given:   Conv -> channel a -> Conv(v)
Result:  Conv -> channels a - step / 4 and a + step / 4 -> Conv(v / 2, v / 2)

The copies round at different points, so their mean is more precise than any of them: two copies
give nine bits. Kernels compute 16 channels at once, so copies that take the place of dead channels
cost nothing. More are added 16 at a time where they help most, within a limit on the extra work.
The best rotation of a residual stream depends on its copies, so the two are chosen together.
"""

import heapq
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph, Node
from ldrdeploy.quantize.analysis.channel_groups import (
    ChannelGroup,
    Selection,
    find_channel_groups,
    is_stream,
    mixing_readers,
    select_channels,
)
from ldrdeploy.quantize.analysis.int8_parts import Int8Parts, int8_parts
from ldrdeploy.quantize.analysis.probe import Floats, Image
from ldrdeploy.quantize.analysis.sensitivity import measure_sensitivity
from ldrdeploy.quantize.analysis.statistics import Range
from ldrdeploy.quantize.rewrites.rotation import Basis, Spectrum, change_bases

_VECTOR_WIDTH = 16
_EXTRA_WORK = 0.025
"""The most work that copies may add, as a share of the model's estimated work. They go to small
tensors, where they take nearly twice that share of the time."""
_LEAST_RETURN = 2.0
"""Copies are added only if the share of the error that they remove is this many times the share
of the work that they add."""
_COPY_POWER = 1.6
"""n copies would leave 1 / n**2 of the error if their offsets stayed exact through every layer."""
_MOST_COPIES = 6
_WORK_PER_VALUE = 32
"""Requantizing and storing one value takes about as long as this many multiply-adds."""


@dataclass(frozen=True, eq=False)
class Duplication:
    graph: Graph
    """The graph with its residual streams rotated. It computes the same function."""
    copies: Selection
    """The channels that `graph` should have when its tensors are quantized."""
    powers: Mapping[str, Floats]
    """`Sensitivity.power` for each tensor of `graph` that gets quantized."""


def rotate_and_choose_copies(source: Graph, graph: Graph, frames: Sequence[Image]) -> Duplication:
    """Rotate `graph`, which is `source` without its dead channels, and choose what to duplicate."""
    parts = int8_parts(graph)
    groups = [group for group in find_channel_groups(graph) if set(group) <= set(parts.tensors)]
    streams = [group for group in groups if is_stream(graph, group)]
    seen, covariances = measure_sensitivity(graph, parts.tensors, sum(streams, ()), frames)
    errors = {group: np.sum([seen[name].error for name in group], 0) for group in groups}
    spectra = {
        stream: Spectrum([covariances[name] for name in stream], errors[stream].sum())
        for stream in streams
        if errors[stream].any()
        and all(covariances[n].spread.trace() > 0 < covariances[n].effect.trace() for n in stream)
    }

    left = {group: partial(remaining_error, error) for group, error in errors.items()}
    left |= {stream: partial(_least_error, spectrum) for stream, spectrum in spectra.items()}
    total = sum(tensor.error.sum() for tensor in seen.values()) or 1.0
    spare = choose_extra_channels(source, graph, parts, left, total)

    bases, powers = {}, {name: tensor.power for name, tensor in seen.items()}
    for stream, spectrum in spectra.items():
        unmixed = _best_unmixed(spectrum, spare[stream])
        errors[stream], forward = spectrum.errors(unmixed), spectrum.transform(unmixed)
        backward = np.linalg.inv(forward).T
        for name in stream:
            # Padding stands for zero, so a tensor that gets padded cannot be centred.
            padded = any(any(reader.conv.pads) for reader in graph.readers(name))
            bases[name] = Basis(forward, covariances[name].mean * (not padded))
            powers[name] = np.vecdot(backward @ covariances[name].effect, backward)
    copies = {
        name: np.arange(len(error)).repeat(count_copies(error, spare[group]))
        for group, error in errors.items()
        for name in group
    }
    return Duplication(change_bases(graph, bases), copies, powers)


def _best_unmixed(spectrum: Spectrum, spare: int) -> int:
    counts = range(min(spare + 1, len(spectrum.errors(0))))
    return min(counts, key=lambda unmixed: remaining_error(spectrum.errors(unmixed), spare))


def _least_error(spectrum: Spectrum, spare: int) -> float:
    return remaining_error(spectrum.errors(_best_unmixed(spectrum, spare)), spare)


def count_copies(errors: Floats, spare: int) -> NDArray[np.intp]:
    """How many times each channel is computed, when there is room for `spare` extra channels."""
    counts = np.arange(1, max(_MOST_COPIES, 2 + spare // len(errors)))
    gains = -np.diff(np.append(counts, counts[-1] + 1) ** -_COPY_POWER)[:, None] * errors
    best = np.argsort(-gains.ravel(), kind="stable")[:spare]
    return 1 + np.bincount(best % len(errors), minlength=len(errors))


def remaining_error(errors: Floats, spare: int) -> float:
    return float(errors @ count_copies(errors, spare) ** -_COPY_POWER)


def choose_extra_channels(
    source: Graph,
    graph: Graph,
    parts: Int8Parts,
    error: Mapping[ChannelGroup, Callable[[int], float]],
    total: float,
) -> dict[ChannelGroup, int]:
    """How many channels to add to each group of `graph`, which is `source` less its dead ones.

    `error` gives each group's error as a function of that number. `total` is the error of all
    tensors with no copies.
    """
    live = {group: graph[group[0]].shape.channels for group in error}
    spare = {g: min(-live[g] % _VECTOR_WIDTH, source[g[0]].shape.channels - live[g]) for g in error}
    work = sum(
        _work_per_channel(source[name]) * source[name].shape.channels for name in parts.layers
    )

    def offer(group: ChannelGroup) -> tuple[float, float, int, ChannelGroup]:
        more = _VECTOR_WIDTH - (live[group] + spare[group]) % _VECTOR_WIDTH
        cost = more * _work_per_copy(graph, group) / work
        gain = (error[group](spare[group]) - error[group](spare[group] + more)) / total
        return -gain / cost, cost, more, group

    offers, budget = sorted(map(offer, error)), _EXTRA_WORK
    while offers and -offers[0][0] > _LEAST_RETURN:
        _, cost, more, group = heapq.heappop(offers)
        if cost <= budget:
            budget -= cost
            spare[group] += more
            heapq.heappush(offers, offer(group))
    return spare


def copy_channels(graph: Graph, selection: Selection, ranges: Mapping[str, Range]) -> Graph:
    """Make the copies, and spread their biases over one step of their new `ranges`."""
    graph = select_channels(graph, selection)
    signs: dict[str, int] = {}
    nodes = []
    for node in graph.nodes:
        if node.name in selection and node.name in ranges:
            # The input's copies pass their offsets on, so the opposite sign cancels them.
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


def _work_per_copy(graph: Graph, group: ChannelGroup) -> int:
    reading = sum(
        reader.conv.weight[:, 0].size * reader.shape.height * reader.shape.width
        for name in group
        for reader in mixing_readers(graph, name)
    )
    return reading + sum(_work_per_channel(graph[name]) for name in group)
