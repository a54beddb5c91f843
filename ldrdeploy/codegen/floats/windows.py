"""Operators that combine many values into each result: convolution, pooling and reduction."""

import math
from collections.abc import Callable
from functools import cache, reduce

import numpy as np

from ldrdeploy.codegen.floats.points import Point, Points, Read, masked, per_channel
from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.layout import CELL, round_up
from ldrdeploy.codegen.tir import Builder, Index, Value, gather, shuffle
from ldrdeploy.graph import Node, ops

Combine = Callable[[Value, Value], Value]
_LONGEST_UNROLLED = 3


def convolved(
    kernel: KernelWriter, node: Node, conv: ops.Conv, points: Points, read: Read
) -> Value:
    builder, source = kernel.builder, kernel.graph[node.inputs[0]]
    outputs, depth, _, columns = conv.weight.shape
    pitch = round_up(outputs, CELL)
    # [row][column][input channel][output channel]
    padded = ((0, 0), (0, 0), (0, 0), (0, pitch - outputs))
    table = kernel.table(node, lambda: np.pad(conv.weight.transpose(2, 3, 1, 0), padded))

    @cache
    def first_input(channel: Index) -> Index:
        return channel // (outputs // conv.groups) * depth if conv.groups > 1 else Index()

    def product(row: Index, column: Index, channel: Index) -> Value:
        window = _window(conv, points, row * conv.dilations[0], column * conv.dilations[1])
        inputs = [point.moved(0, first_input(point.channel) + channel) for point in window]
        values = read(source.name, [_on_image(point, source) for point in inputs])
        start = table + ((row * columns + column) * depth + channel) * pitch * 4
        weights = gather([start + point.channel * 4 for point in points], "float32")
        return masked(builder, source.shape, window, values, 0.0) * weights

    def tap(total: Value, row: Index, column: Index) -> Value:
        def cell(total: Value, number: Index) -> Value:
            a, b, c, d = (product(row, column, number * CELL + lane) for lane in range(CELL))
            return total + ((a + b) + (c + d))

        total = _repeat(builder, depth // CELL, total, cell, unroll=False)
        rest = range(depth - depth % CELL, depth)
        return sum((product(row, column, Index(channel)) for channel in rest), total)

    for point in points:
        first_input(point.channel)  # Bound here, so that it is in scope in every loop below.
    bias = per_channel(kernel, (node, "bias"), conv.bias.astype(np.float32), points)
    total = _over_window(builder, conv.kernel, bias, tap)
    return sum((read(name, points) for name in node.inputs[1:]), total).clip(conv.low, conv.high)


def pooled(kernel: KernelWriter, node: Node, pool: ops.Pool, points: Points, read: Read) -> Value:
    builder, source = kernel.builder, kernel.graph[node.inputs[0]]

    def tap(row: Index, column: Index) -> Value:
        window = _window(pool, points, row, column)
        values = read(source.name, [_on_image(point, source) for point in window])
        # The nearest value lies in the window too, so it cannot change a maximum.
        return values if pool.kind == "max" else masked(builder, source.shape, window, values, 0.0)

    if pool.kind == "max":
        first = tap(Index(), Index())
        return _over_window(builder, pool.kernel, first, lambda top, *at: top.maximum(tap(*at)))
    zero = builder.constant(0.0, "float32", len(points))
    total = _over_window(builder, pool.kernel, zero, lambda total, *at: total + tap(*at))
    counts = total.like(1.0)
    for axis, size in enumerate(pool.kernel, 1):
        starts = [point[axis] for point in _window(pool, points, Index(), Index())]
        lengths = [(at + size).minimum(source.shape[axis]) - at.maximum(0) for at in starts]
        counts *= builder.vector(lengths).cast("float32")
    return total / counts


def reduced(kernel: KernelWriter, node: Node, op: ops.Reduce, points: Points, read: Read) -> Value:
    builder, source = kernel.builder, kernel.graph[node.inputs[0]]
    combine: Combine
    combine, neutral = {"max": (Value.maximum, -math.inf), "min": (Value.minimum, math.inf)}.get(
        op.kind, (Value.__add__, 0.0)
    )

    def along(axes: list[int], points: Points) -> Value:
        if not axes:
            return read(source.name, points)
        axis, size = axes[0], source.shape[axes[0]]
        # A cell has four columns and four channels, so four partial results share a vector.
        ways = CELL if axis != 1 and size >= CELL else 1
        order = sorted(np.ndindex(len(points), ways), key=lambda at: (at[0] // CELL, at[1]))

        def iterate(total: Value, number: Index) -> Value:
            spread = [points[lane].moved(axis, number * ways + way) for lane, way in order]
            return combine(total, along(axes[1:], spread))

        total = builder.constant(neutral, "float32", len(order))
        total = _repeat(builder, size // ways, total, iterate, unroll=False)
        parts = [
            shuffle([total], [order.index((lane, way)) for lane in range(len(points))])
            for way in range(ways)
        ]
        for index in range(size - size % ways, size):
            parts.append(along(axes[1:], [point.moved(axis, Index(index)) for point in points]))
        return reduce(combine, parts)

    # A result with fewer than four channels repeats its points, and each is computed only once.
    distinct = list(dict.fromkeys(points))
    distinct += distinct[-1:] * (min(len(points), round_up(len(distinct), CELL)) - len(distinct))
    total = along(sorted(op.axes, key=(1, 2, 0).index), distinct)
    count = math.prod(source.shape[axis] for axis in op.axes)
    total = total / float(count) if op.kind == "mean" else total
    return shuffle([total], [distinct.index(point) for point in points])


def _window(op: ops.Conv | ops.Pool, points: Points, row: Index, column: Index) -> list[Point]:
    down, across = op.strides
    top, left = row - op.pads[0], column - op.pads[1]
    return [Point(channel, y * down + top, x * across + left) for channel, y, x in points]


def _on_image(point: Point, source: Node) -> Point:
    return Point(
        point.channel, point.y.clamp(source.shape.height), point.x.clamp(source.shape.width)
    )


def _over_window(
    builder: Builder, size: tuple[int, int], total: Value, tap: Callable[..., Value]
) -> Value:
    def row_of_taps(total: Value, row: Index) -> Value:
        return _repeat(builder, size[1], total, lambda total, column: tap(total, row, column), True)

    return _repeat(builder, size[0], total, row_of_taps, unroll=size[0] < _LONGEST_UNROLLED)


def _repeat(
    builder: Builder,
    count: int,
    total: Value,
    iterate: Callable[[Value, Index], Value],
    unroll: bool,
) -> Value:
    if unroll and count <= _LONGEST_UNROLLED:
        return reduce(iterate, map(Index, range(count)), total)
    return builder.fold(count, [total], lambda number, state: [iterate(state[0], number)])[0]
