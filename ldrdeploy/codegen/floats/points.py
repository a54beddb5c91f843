"""Reads and writes tensors at points: a point is the position that one lane stands for."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.floats.maths import ROUNDER
from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.layout import CELL, round_up
from ldrdeploy.codegen.tir import Builder, Index, Value, gather
from ldrdeploy.graph import Node, Shape


class Point(NamedTuple):
    channel: Index
    y: Index
    x: Index

    def moved(self, axis: int, to: Index) -> "Point":
        return Point._make((*self[:axis], to, *self[axis + 1 :]))

    def clamped(self, shape: Shape) -> "Point":
        return Point(*(index.clamp(size) for index, size in zip(self, shape, strict=True)))


Points = Sequence[Point]
Read = Callable[[str, Points], Value]
"""Gives the named tensor's values at the points."""


def cells(shape: Shape, corner: Point, channels: int, pixels: int) -> list[Point]:
    """The points of some cells in stored order.

    Points beyond the tensor are clamped to its edge.
    """
    columns = [(corner.x + pixel).minimum(shape.width - 1) for pixel in range(pixels)]
    depth = [
        (corner.channel + channel).minimum(shape.channels - 1)
        for channel in range(round_up(channels, CELL))
    ]
    y = corner.y.minimum(shape.height - 1)
    return [
        Point(channel, y, x)
        for first in range(0, len(depth), CELL)
        for x in columns
        for channel in depth[first : first + CELL]
    ]


def where_within(
    builder: Builder, indices: Sequence[Index], size: int, inside: Value, outside: Value | float
) -> Value:
    """Lane by lane, `inside` where the index lies in [0, size), and `outside` elsewhere."""
    if all(index.always_within(size) for index in set(indices)):
        return inside
    known = [Index() if index.always_within(size) else index for index in indices]
    lanes = builder.vector(known[:1] if len(set(known)) == 1 else known)
    return (lanes.view("uint32").broadcast(len(indices)) < size).select(inside, outside)


def masked(builder: Builder, shape: Shape, points: Points, values: Value, fill: float) -> Value:
    """`values`, with `fill` at the points above, below or beside a tensor of this shape."""
    values = where_within(builder, [point.y for point in points], shape.height, values, fill)
    return where_within(builder, [point.x for point in points], shape.width, values, fill)


def per_channel(kernel: KernelWriter, key: Hashable, values: NDArray[Any], points: Points) -> Value:
    """Each point's entry in a table with one for each channel."""
    table = kernel.table(key, lambda: values)
    addresses = [table + point.channel * values.itemsize for point in points]
    return gather(addresses, values.dtype.name)


def load(kernel: KernelWriter, name: str, points: Points) -> Value:
    """The values as they are stored."""
    tensor = kernel.tensors[name]
    row = cache(tensor.row)
    column, channel = cache(tensor.layout.column), cache(tensor.layout.channel)
    addresses = [row(point.y) + column(point.x) + channel(point.channel) for point in points]
    return gather(addresses, kernel.isa.stored if kernel.graph[name].quantization else "float32")


def dequantize(kernel: KernelWriter, node: Node, stored: Value, points: Points) -> Value:
    form = node.quantization
    if form is None:
        return stored
    zeros = form.zero_point.astype(np.float32) - kernel.isa.flip
    levels = stored.cast("int32").cast("float32") - per_channel(kernel, (node, "0"), zeros, points)
    return levels * per_channel(kernel, (node, "scale"), form.scale.astype(np.float32), points)


def quantize(kernel: KernelWriter, node: Node, real: Value, points: Points) -> Value:
    form = node.quantization
    if form is None:
        return real

    def table(name: str, values: NDArray[Any]) -> Value:
        return per_channel(kernel, (node, name), values, points)

    lowest = -form.zero_point.astype(np.float32)
    levels = real * table("1 / scale", np.float32(1) / form.scale.astype(np.float32))
    levels = levels.maximum(table("lowest", lowest)).minimum(table("highest", lowest + 255))
    low_bytes = (levels + ROUNDER).view("uint32").cast("uint8")
    return low_bytes + table("stored 0", form.zero_point.astype(np.uint8) ^ kernel.isa.flip)
