"""Rewrites that prepare a graph for code generation, and their helpers."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph import Graph, Node, Shape, ops, reference

Positions = NDArray[np.integer]
"""For each value of a tensor, its row-major position in another tensor."""

_PERMUTING = (ops.Reshape, ops.Transpose)


@dataclass(frozen=True, eq=False)
class MovePixels(ops.Reshape):
    """output[:, y, x] = input[:, origins[y, x, 0], origins[y, x, 1]]."""

    origins: NDArray[np.int32]


def merge_pixel_moves(graph: Graph) -> Graph:
    """Merge a chain of reshapes that only moves whole pixels, as MobileViT's patches do.

    Given:   Reshape -> Transpose -> ... -> Reshape, after which each channel is where it was
    Result:  MovePixels
    """
    merged = []
    for node in graph.nodes:
        if not isinstance(node.op, _PERMUTING):
            continue
        chain = [*movement_before(graph, graph[node.inputs[0]], _PERMUTING), node]
        for first, source in enumerate(chain[:-2]):
            if source.shape.channels != node.shape.channels:
                continue
            channels, *pixel = np.unravel_index(positions_after(chain[first:]), source.shape)
            origins = np.stack(pixel, -1).astype(np.int32)
            if np.all(np.arange(len(channels)) == channels.T) and np.all(origins == origins[0]):
                merged.append(replace(node, op=MovePixels(origins[0]), inputs=(source.name,)))
                break
    return graph.replacing(merged).without_unused()


def movement_before(graph: Graph, node: Node, kinds: tuple[type, ...]) -> list[Node]:
    """The chain of float nodes of these `kinds` that ends at `node`, preceded by its input."""
    chain = [node]
    while isinstance(chain[0].op, kinds) and not chain[0].quantization:
        chain.insert(0, graph[chain[0].inputs[0]])
    return chain


def movement_after(graph: Graph, node: Node) -> list[Node]:
    """`node`, then the nodes that only permute it. All but the last are float, and read once."""
    chain = [node]
    while not chain[-1].quantization and (reader := graph.only_reader(chain[-1].name)):
        if not isinstance(reader.op, _PERMUTING):
            break
        chain.append(reader)
    return chain


def positions_after(chain: Sequence[Node]) -> Positions:
    """Where the values of a chain's last node lie in its first."""
    positions = np.arange(math.prod(chain[0].shape)).reshape(chain[0].shape)
    for node in chain[1:]:
        positions = reference.compute(node.op, [positions], node.shape)
    return positions


def with_nodes(graph: Graph, nodes: Sequence[Node]) -> Graph:
    """Put the last of `nodes` in the place of the node of that name, with the others before it."""
    place = [node.name for node in graph.nodes].index(nodes[-1].name)
    by_name: dict[str, Node] = {}
    for node in (*graph.nodes[:place], *nodes, *graph.nodes[place + 1 :]):
        by_name.setdefault(node.name, node)
    return replace(graph, nodes=tuple(by_name.values())).without_unused()


def spell_out_softmax(graph: Graph) -> Graph:
    """Express Softmax in other operators, so that it needs no kernel of its own.

    Given:   x -> Softmax
    Result:  e = exp(x - max(x));  e / sum(e)
    """
    return replace(graph, nodes=tuple(part for node in graph.nodes for part in _parts(node)))


def _parts(node: Node) -> list[Node]:
    if not isinstance(node.op, ops.Softmax):
        return [node]
    axes = (node.op.axis,)
    reduced = Shape(*(1 if axis in axes else size for axis, size in enumerate(node.shape)))
    peak = Node(f"{node.name} (max)", ops.Reduce("max", axes), node.inputs, reduced)
    lowered = Node(f"{node.name} (sub)", ops.Binary("sub"), (*node.inputs, peak.name), node.shape)
    powers = Node(f"{node.name} (exp)", ops.Unary("exp"), (lowered.name,), node.shape)
    total = Node(f"{node.name} (sum)", ops.Reduce("sum", axes), (powers.name,), reduced)
    shares = replace(node, op=ops.Binary("div"), inputs=(powers.name, total.name))
    return [peak, lowered, powers, total, shares]
