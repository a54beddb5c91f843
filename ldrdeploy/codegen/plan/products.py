"""Prepares matrix products, and whole attention blocks, for `codegen/floats/products.py`.

That kernel reads and writes plain row-major arrays. In them a Reshape is free, and a Transpose
or a Slice only changes strides, so the movement around a product needs no kernel of its own.

Given:   q, k, v -> Reshape -> MatMul -> [+ bias] -> Softmax -> MatMul -> Reshape
Result:  q, k, v -> RowMajor -> Product -> a copy into cells
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.layout import RowMajor
from ldrdeploy.codegen.plan.rewrites import (
    Positions,
    movement_after,
    movement_before,
    positions_after,
    with_nodes,
)
from ldrdeploy.graph import Graph, Node, ops, reference

_FEW_LANES = 8


@dataclass(frozen=True, eq=False)
class Matrices:
    """A stack of matrices in a row-major array. Entry (n, row, column) is at the position

    starts[n] + row * row_stride + column * column_stride
    """

    starts: NDArray[np.int32]
    rows: int
    columns: int
    row_stride: int
    column_stride: int

    @staticmethod
    def at(positions: Positions) -> "Matrices | None":
        """Describe a table of positions by strides, or return None if it is not regular enough."""
        _, rows, columns = positions.shape
        offsets = positions - positions[:, :1, :1]
        down, across = int(offsets[0, min(1, rows - 1), 0]), int(offsets[0, 0, min(1, columns - 1)])
        if (offsets != np.arange(rows)[:, None] * down + np.arange(columns) * across).any():
            return None
        return Matrices(positions[:, 0, 0].astype(np.int32), rows, columns, down, across)


@dataclass(frozen=True, eq=False, kw_only=True)
class Product(ops.MatMul):
    """With two operands the result is `left @ right`. With more it is attention:

    values @ softmax(keys @ queries + bias), where the softmax runs down each column

    `operands` describes the node's inputs: (left, right) or (keys, queries, values[, bias]).
    """

    operands: tuple[Matrices, ...]
    result: Matrices


@dataclass(frozen=True)
class _Operand:
    """A node's matrices, perhaps transposed."""

    node: Node
    transposed: bool


def plan_products(graph: Graph) -> Graph:
    """Rewrite the products from last to first, so that an attention block's second absorbs its
    first.
    """
    for name in reversed([node.name for node in graph.nodes]):
        node = next((node for node in graph.nodes if node.name == name), None)
        if node and type(node.op) is ops.MatMul:
            graph = with_nodes(graph, _planned(graph, node))
    return graph


def _planned(graph: Graph, node: Node) -> list[Node]:
    """The nodes that replace a product and the movement after it."""
    _, rows, columns = node.shape
    attentions = [(side, _attention(graph, node, side)) for side in (False, True)]
    # Vectors run along the result's columns. If it has few, its transpose is computed instead.
    swapped = columns < min(rows, _FEW_LANES)
    plain = swapped, _factors(graph, node, swapped)
    swapped, operands = next((found for found in attentions if found[1]), plain)

    sources, matrices = zip(*(_stored(graph, one, node) for one in operands), strict=True)
    last, result = _destination(graph, node, swapped)
    depth = matrices[0].columns
    if len(matrices) > 2:
        depth = matrices[0].rows * (depth + result.rows) // result.rows
    product = Product(depth, operands=matrices, result=result)
    names = tuple(source.name for source in sources)
    computed = Node(f"{node.name} (product)", product, names, last.shape)
    return [*sources, computed, replace(last, op=ops.Clip(), inputs=(computed.name,))]


def _factors(graph: Graph, product: Node, swapped: bool) -> list[_Operand]:
    """The left and right operands of the product, or with `swapped` those of its transpose."""
    assert isinstance(product.op, ops.MatMul)
    pairs = zip(product.inputs, product.op.transposed, strict=True)
    factors = [_Operand(graph[name], transposed != swapped) for name, transposed in pairs]
    return factors[::-1] if swapped else factors


def _attention(graph: Graph, node: Node, swapped: bool) -> list[_Operand]:
    """Keys, queries, values and any bias, if the right factor is the softmax of a product."""

    def is_private(inner: Node) -> bool:
        reader = graph.only_reader(inner.name)
        return bool(reader and reader.inputs.count(inner.name) == 1 and not inner.quantization)

    values, weights = _factors(graph, node, swapped)
    if weights.node.op != ops.Softmax(2 if weights.transposed else 1):
        return []
    total = graph[weights.node.inputs[0]]
    terms = [graph[name] for name in total.inputs] if total.op == ops.Binary("add") else [total]
    scores, *bias = sorted(terms, key=lambda term: type(term.op) is not ops.MatMul)
    if type(scores.op) is not ops.MatMul or scores.shape != total.shape:
        return []
    if not all(map(is_private, (weights.node, total, scores))):
        return []
    biases = [_Operand(term, weights.transposed) for term in bias]
    return [*_factors(graph, scores, weights.transposed), values, *biases]


def _stored(graph: Graph, operand: _Operand, product: Node) -> tuple[Node, Matrices]:
    """The earliest tensor in which the operand has regular strides, as a row-major node."""
    chain = movement_before(graph, operand.node, (ops.Reshape, ops.Transpose, ops.Slice))
    for first in range(len(chain)):
        source, positions = chain[first], positions_after(chain[first:])
        positions = np.broadcast_to(positions, (product.shape.channels, *positions.shape[1:]))
        if matrices := Matrices.at(positions.mT if operand.transposed else positions):
            break
    assert matrices, "a tensor is regular in itself"
    if isinstance(source.op, ops.Constant):
        value = reference.dequantize(reference.evaluate(graph, source, []), source.quantization)
        return Node(f"{source.name} (real)", ops.Constant(value), (), source.shape), matrices
    return Node(f"{source.name} (row-major)", RowMajor(), (source.name,), source.shape), matrices


def _destination(graph: Graph, product: Node, swapped: bool) -> tuple[Node, Matrices]:
    """The last rearrangement of the result that the product can write directly."""
    chain: Sequence[Node] = movement_after(graph, product)
    while True:
        positions = np.argsort(positions_after(chain).ravel()).reshape(product.shape)
        if matrices := Matrices.at(positions.mT if swapped else positions):
            return chain[-1], matrices
        chain = chain[:-1]
