"""A vector's lanes, described by the position in a tensor that each of them stands for."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ldrdeploy.codegen.layout import CELL, round_up
from ldrdeploy.codegen.tir import Builder, Index, Value
from ldrdeploy.graph import Shape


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
    """The points of cells in stored order; beyond the tensor they repeat its last ones."""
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
