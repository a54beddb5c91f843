"""Tensors that share their channels, and so can only gain, lose or mix them together.

Conv -> expanded -> depthwise Conv -> filtered -> Conv        expanded and filtered
Conv -> first -> ... -> Conv + first -> second -> Conv        first and second: a stream
"""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph, Node, ops

Bundle = tuple[str, ...]
Selection = Mapping[str, NDArray[np.intp]]
"""By tensor, the old channel that each new one is a copy of."""


def find_bundles(graph: Graph) -> list[Bundle]:
    """The bundles that only dense and depthwise convolutions make and read."""
    bundle_of: dict[str, Bundle] = {}
    for node in graph.nodes:
        shared: tuple[str, ...] = ()
        if isinstance(node.op, ops.Conv):
            shared = node.inputs if node.op.depthwise else node.inputs[1:]
        bundle = (*dict.fromkeys(name for other in shared for name in bundle_of[other]), node.name)
        bundle_of.update(dict.fromkeys(bundle, bundle))

    def is_plain(node: Node) -> bool:
        return isinstance(node.op, ops.Conv) and (node.op.groups == 1 or node.op.depthwise)

    def is_free(name: str) -> bool:
        inner = name not in graph.outputs.values()
        return inner and all(map(is_plain, [graph[name], *graph.readers(name)]))

    return [bundle for bundle in dict.fromkeys(bundle_of.values()) if all(map(is_free, bundle))]


def is_stream(graph: Graph, bundle: Bundle) -> bool:
    """Whether no activation and no depthwise filter tells the bundle's channels apart."""
    return all(
        isinstance(conv := graph[name].op, ops.Conv)
        and (conv.groups, conv.low, conv.high) == (1, -math.inf, math.inf)
        for name in bundle
    )


def mixing_readers(graph: Graph, name: str) -> list[Node]:
    """The dense convolutions through which a bundle's tensor leaves the bundle."""
    return [
        node
        for node in graph.readers(name)
        if node.inputs[0] == name and isinstance(node.op, ops.Conv) and not node.op.depthwise
    ]


def select_channels(graph: Graph, selection: Selection) -> Graph:
    """Drop and repeat channels of whole bundles. What reads copies takes their mean."""

    def selected(node: Node) -> Node:
        if not isinstance(conv := node.op, ops.Conv):
            return node
        weight, bias, groups, shape = conv.weight, conv.bias, conv.groups, node.shape
        if (columns := selection.get(node.inputs[0])) is not None and not conv.depthwise:
            copies = np.bincount(columns)[columns].astype(np.float32)
            weight = weight.take(columns, 1) / copies[:, None, None]
        if (rows := selection.get(node.name)) is not None:
            weight, bias, shape = weight[rows], bias[rows], shape._replace(channels=len(rows))
            groups = len(rows) if conv.depthwise else 1
        return replace(node, op=replace(conv, weight=weight, bias=bias, groups=groups), shape=shape)

    return graph.replacing(map(selected, graph.nodes))
