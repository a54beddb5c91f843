"""Operators that fetch each result from other positions. They serve floats and bytes alike."""

import math
from functools import cache

import numpy as np

from ldrdeploy.codegen.floats.points import Point, Points, Read, masked, where_within
from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.plan.rewrites import MovePixels
from ldrdeploy.codegen.tir import Index, Value, gather
from ldrdeploy.graph import Node, Shape, ops, sampling


def moved(kernel: KernelWriter, node: Node, points: Points, read: Read) -> Value:
    match node.op:
        case ops.Concat(axis):
            return _concatenated(kernel, node, axis, points, read)
        case ops.Resize():
            return _resized(kernel, node, node.op, 1, points, read)
        case MovePixels():
            return read(node.inputs[0], [_looked_up(kernel, node, node.op, at) for at in points])
    source = kernel.graph[node.inputs[0]]
    origins = [_origin(node, source.shape, point) for point in points]
    if not isinstance(node.op, ops.Pad):
        return read(source.name, origins)
    values = read(source.name, [origin.clamped(source.shape) for origin in origins])
    if node.op.mode != "constant":
        return values
    return masked(kernel.builder, source.shape, origins, values, node.op.value)


def _origin(node: Node, source: Shape, point: Point) -> Point:
    channel, y, x = point
    match node.op:
        case ops.Slice(starts, strides):
            return Point(*(i * by + at for i, by, at in zip(point, strides, starts, strict=True)))
        case ops.Transpose(order):
            return Point(*(point[order.index(axis)] for axis in (0, 1, 2)))
        case ops.DepthToSpace(block):
            phase = y % block * block + x % block
            return Point(phase * node.shape.channels + channel, y // block, x // block)
        case ops.Reshape() if node.shape.channels == source.channels:
            pixel = y * node.shape.width + x
            return Point(channel, pixel // source.width, pixel % source.width)
        case ops.Reshape():
            flat = (channel * node.shape.height + y) * node.shape.width + x
            rows = flat // source.width
            return Point(rows // source.height, rows % source.height, flat % source.width)
        case ops.Pad((top, left, _, _), "reflect"):
            return Point(channel, _mirror(y - top, source.height), _mirror(x - left, source.width))
        case ops.Pad((top, left, _, _)):
            return Point(channel, y - top, x - left)
    raise ValueError(f"{node.op} does more than move values")


def _looked_up(kernel: KernelWriter, node: Node, op: MovePixels, point: Point) -> Point:
    entry = kernel.table(node, lambda: op.origins) + (point.y * node.shape.width + point.x) * 8
    return Point(point.channel, Index.of(entry.load("int32")), Index.of((entry + 4).load("int32")))


def _mirror(index: Index, size: int) -> Index:
    index = index.maximum(index * -1)
    return index.minimum(index * -1 + 2 * (size - 1))


def _concatenated(kernel: KernelWriter, node: Node, axis: int, points: Points, read: Read) -> Value:
    values, start = None, 0
    for name in node.inputs:
        size = kernel.graph[name].shape[axis]
        indices = [point[axis] - start for point in points]
        start += size
        if any(index.bounds[1] >= 0 and index.bounds[0] < size for index in indices):
            inside = [p.moved(axis, i.clamp(size)) for p, i in zip(points, indices, strict=True)]
            part = read(name, inside)
            values = where_within(kernel.builder, indices, size, part, values) if values else part
    assert values is not None
    return values


def _resized(
    kernel: KernelWriter, node: Node, resize: ops.Resize, axis: int, points: Points, read: Read
) -> Value:
    """Resample `axis` of the tensor whose later axes are already resampled."""
    if axis > 2:
        return read(node.inputs[0], points)
    length, new_length = kernel.graph[node.inputs[0]].shape[axis], node.shape[axis]
    first, second, fractions = sampling.taps(resize, length, new_length)
    factor = math.ceil(new_length / length)

    def tap(name: str, positions: np.ndarray) -> Value:
        @cache
        def origin(index: Index) -> Index:
            if np.array_equal(positions, np.arange(new_length) // factor):
                return index // factor
            table = kernel.table((node, axis, name), lambda: positions.astype(np.int32))
            return Index.of((table + index * 4).load("int32"))

        origins = [point.moved(axis, origin(point[axis])) for point in points]
        return _resized(kernel, node, resize, axis + 1, origins, read)

    before = tap("first", first)
    if not fractions.any():
        return before
    table = kernel.table((node, axis), lambda: fractions)
    fraction = gather([table + point[axis] * 4 for point in points], "float32")
    return before + (tap("second", second) - before) * fraction
