"""Nodes, and the immutable graph that they form."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.graph.ops import Conv, MatMul, Op


class Shape(NamedTuple):
    channels: int
    height: int
    width: int


@dataclass(frozen=True, eq=False)
class Quantization:
    """real = (stored uint8 - zero_point) * scale, with one entry per channel."""

    scale: NDArray[np.float32]
    zero_point: NDArray[np.uint8]


@dataclass(frozen=True, eq=False)
class Node:
    """One operator and its output tensor. The tensor has the same name as the node.

    With `quantization` the tensor is stored as uint8, and otherwise as float32. Any operator may
    read and write either type, but only a convolution with integer weights computes in integers.
    """

    name: str
    op: Op
    inputs: tuple[str, ...]
    shape: Shape
    quantization: Quantization | None = None

    @property
    def conv(self) -> Conv:
        """The operator of a node that is known to be a convolution."""
        assert isinstance(self.op, Conv), f"{self.name} is not a convolution"
        return self.op

    @property
    def multiply_adds(self) -> int:
        """The multiply-adds of a convolution or matrix product. Other operators count as 0."""
        if isinstance(self.op, MatMul):
            return self.op.depth * math.prod(self.shape)
        weights = self.op.weight.size if isinstance(self.op, Conv) else 0
        return weights * self.shape.height * self.shape.width


@dataclass(frozen=True, eq=False)
class Graph:
    """A model as a list of nodes in execution order, starting with the input.

    `outputs` maps public names to nodes, which are never quantized. A corner model has `corners`
    (8, 1, 1) in the order tl, bl, br, tr, then `scores` (n, 1, 1) if it has class heads. A mask
    model has `mask` (1, height, width), the probability of "document".

    `scores` is the concatenation of the class heads, and `class_heads` gives their widths. The
    first head tells whether a document is present. If it is 1 wide, a positive logit means that
    there is one; otherwise any winning class other than 0 does.
    """

    nodes: tuple[Node, ...]
    outputs: Mapping[str, str]
    class_heads: tuple[int, ...] = ()

    @property
    def input(self) -> Node:
        return self.nodes[0]

    def __getitem__(self, name: str) -> Node:
        return self._by_name[name]

    def readers(self, name: str) -> list[Node]:
        """The nodes that take `name` as an input."""
        return [node for node in self.nodes if name in node.inputs]

    def only_reader(self, name: str) -> Node | None:
        """The only node that reads `name`, or None if it has several readers or is an output."""
        readers = self.readers(name)
        return readers[0] if len(readers) == 1 and name not in self.outputs.values() else None

    def is_integer(self, node: Node) -> bool:
        """Whether `node` is a convolution that is computed in integers."""
        has_integers = isinstance(node.op, Conv) and node.op.integer is not None
        return has_integers and self[node.inputs[0]].quantization is not None

    def replacing(self, nodes: Iterable[Node]) -> "Graph":
        """A copy of this graph in which each of `nodes` replaces the node of the same name."""
        changed = {node.name: node for node in nodes}
        return replace(self, nodes=tuple(changed.get(node.name, node) for node in self.nodes))

    def without_unused(self) -> "Graph":
        """A copy of this graph without the nodes that no output depends on."""
        needed = {self.input.name, *self.outputs.values()}
        for node in reversed(self.nodes):
            if node.name in needed:
                needed.update(node.inputs)
        return replace(self, nodes=tuple(node for node in self.nodes if node.name in needed))

    @cached_property
    def _by_name(self) -> dict[str, Node]:
        return {node.name: node for node in self.nodes}
