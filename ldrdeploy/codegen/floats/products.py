"""Matrix products and attention, on row-major arrays.

A vector holds a block of the result's columns, which in attention are the queries:

                      right, packed            The sums of a few rows stay in registers.
                      [depth][lanes]           Each iteration loads one vector of `right`, and
    left              +-----------+            multiplies it by one number from each row
    +-----------+     +-----------+            of `left`.
    | a few rows|  -> | a few rows|
    +-----------+     +-----------+

In attention, a block's scores for all keys stay in the first-level cache, and become the packed
right side of the second product. Its softmax runs down the rows, so no lane ever meets another,
and the results do not depend on the width of the vectors.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ldrdeploy.codegen.floats import maths
from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.plan.products import Matrices, Product
from ldrdeploy.codegen.tir import Index, Pointer, Register, Value, gather
from ldrdeploy.graph import Node, ops

_FLOAT_BYTES = 4
_MOST_LANES = 16
_LOWEST_EXPONENT = -60.0
"""Smaller weights change no sum, and their products could be subnormal, which is slow."""
_MATRICES_TO_SHARE = 16
"""With at least this many matrices, threads divide the matrices; otherwise, the columns."""


def write_product(kernel: KernelWriter, node: Node, product: Product) -> None:
    lanes = min(2 * kernel.isa.lanes, _MOST_LANES, 1 << product.result.columns.bit_length() - 1)
    names, stacks = (*node.inputs, node.name), (*product.operands, product.result)
    for number, column in _blocks(kernel, product.result, lanes):
        left, right, *others, result = (
            _Matrix(_start(kernel, name, stack, number), stack, column, lanes)
            for name, stack in zip(names, stacks, strict=True)
        )
        packed, factor = _Panel.allocate(kernel, right.stack.rows, lanes), None
        for row in kernel.builder.loop(0, packed.rows):
            packed.store(row, right.load(row))
        if others:
            values, *biases = others
            packed, factor = _attention_weights(kernel, left, packed, biases)
            left = values
        for row, total in _multiply(kernel, left, packed):
            result.store(row, total * factor if factor else total)


@dataclass(frozen=True)
class _Matrix:
    """One matrix of a stack. Vectors are its `lanes` columns from `column` on."""

    start: Pointer
    stack: Matrices
    column: Index
    lanes: int

    def at(self, row: Index, column: Index) -> Pointer:
        position = row * self.stack.row_stride + column * self.stack.column_stride
        return self.start + position * _FLOAT_BYTES

    def load(self, row: Index) -> Value:
        addresses = [self.at(row, self.column + lane) for lane in range(self.lanes)]
        return gather(addresses, "float32", exact=True)

    def store(self, row: Index, vector: Value) -> None:
        run = self.lanes if self.stack.column_stride == 1 else 1
        for lane in range(0, self.lanes, run):
            self.at(row, self.column + lane).store(vector.part(lane, run))


@dataclass(frozen=True)
class _Panel:
    """A packed operand: consecutive vectors in the thread's scratch memory."""

    start: Pointer
    rows: int
    lanes: int

    @staticmethod
    def allocate(kernel: KernelWriter, rows: int, lanes: int) -> "_Panel":
        return _Panel(kernel.allocate(rows * lanes * _FLOAT_BYTES), rows, lanes)

    def load(self, row: Index) -> Value:
        return (self.start + row * self.lanes * _FLOAT_BYTES).load("float32", self.lanes)

    def store(self, row: Index, vector: Value) -> None:
        (self.start + row * self.lanes * _FLOAT_BYTES).store(vector)


def _blocks(kernel: KernelWriter, result: Matrices, lanes: int) -> Iterator[tuple[Index, Index]]:
    """Loop over this call's share of the blocks, as (matrix, first column).

    The last block overlaps the one before it, so that every block is whole.
    """
    count, blocks, last = len(result.starts), -(-result.columns // lanes), result.columns - lanes
    if count >= _MATRICES_TO_SHARE:
        for number in kernel.shared_loop(count):
            for block in kernel.builder.loop(0, blocks):
                yield number, (block * lanes).minimum(last)
    else:
        for piece in kernel.shared_loop(count * blocks):
            yield piece // blocks, (piece % blocks * lanes).minimum(last)


def _start(kernel: KernelWriter, name: str, stack: Matrices, number: Index) -> Pointer:
    """The first entry of one matrix."""
    starts = kernel.table(stack, lambda: stack.starts)
    offset = Index.of((starts + number * stack.starts.itemsize).load("int32")) * _FLOAT_BYTES
    if isinstance(op := kernel.graph[name].op, ops.Constant):
        return kernel.table(name, lambda: op.value.astype(np.float32)) + offset
    return kernel.tensors[name].start + offset


def _multiply(kernel: KernelWriter, left: _Matrix, right: _Panel) -> Iterator[tuple[Index, Value]]:
    """Loop over the rows of `left @ right`, with the vector of each."""
    builder, isa = kernel.builder, kernel.isa
    # Sums take at most half of the registers.
    most = min(8, isa.registers // 2 // math.ceil(right.lanes / isa.lanes))
    zero = builder.constant(0.0, "float32", right.lanes)
    for first, count in builder.spans(left.stack.rows, most):

        def iterate(depth: Index, sums: list[Value], first: Index = first) -> list[Value]:
            vector = right.load(depth)
            return [
                total + vector * left.at(first + row, depth).load("float32")
                for row, total in enumerate(sums)
            ]

        for row, total in enumerate(builder.fold(right.rows, [zero] * count, iterate)):
            yield first + row, total


def _attention_weights(
    kernel: KernelWriter, keys: _Matrix, queries: _Panel, biases: list[_Matrix]
) -> tuple[_Panel, Value]:
    """exp(score - largest score) for each key, and the factor that makes their sum 1."""
    builder = kernel.builder
    weights = _Panel.allocate(kernel, keys.stack.rows, queries.lanes)
    largest = Register(builder.constant(-math.inf, "float32", queries.lanes))
    for key, products in _multiply(kernel, keys, queries):
        score = sum((bias.load(key) for bias in biases), products)
        weights.store(key, score)
        largest.set(largest.get().maximum(score))
    peak = largest.get()

    def exponentiate(key: Index, sums: list[Value]) -> list[Value]:
        weight = maths.UNARY["exp"]((weights.load(key) - peak).maximum(_LOWEST_EXPONENT))
        weights.store(key, weight)
        return [sums[0] + weight]

    (total,) = builder.fold(weights.rows, [peak.like(0.0)], exponentiate)
    return weights, total.like(1.0) / total
