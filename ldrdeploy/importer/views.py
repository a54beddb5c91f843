"""Source tensors of any rank, as lazy views of three-axis nodes.

An operator that only moves values (Transpose, Reshape, Slice, Tile) adds no node. It is applied to
a table of positions, which gives the flat index in the node of each element of the tensor. Nodes
are added only when arithmetic needs the values, and only for the rearrangement that has not
cancelled out by then. So NHWC models and their transposes cost nothing at run time.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import Node
from ldrdeploy.importer.channels import Indices
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.movement import move, positions

Array = NDArray[Any]
Movement = Callable[[Array], Array]
Layout = list[list[int]]
"""The source axes that make up channels, height and width. Those of length 1 may be left out."""

_TANGLED = "its input is rearranged in a way that has no three-axis form."


@dataclass(frozen=True, eq=False)
class View:
    """The source tensor `node.ravel()[table]`."""

    draft: DraftGraph
    node: Node
    table: Indices
    origin: "tuple[View, Movement] | None" = None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    @property
    def ndim(self) -> int:
        return self.table.ndim

    def moved(self, movement: Movement) -> "View":
        return View(self.draft, self.node, movement(self.table), (self, movement))

    def span(self, axis: int) -> int:
        """How far apart, in the node, the ends of `axis` lie."""
        return int(np.ptp(self._line(axis)))

    def _line(self, axis: int) -> Indices:
        return np.moveaxis(self.table, axis, -1)[(0,) * (self.ndim - 1)]

    def as_node(self, layout: Layout) -> Node:
        """A node that holds these values in `layout`."""
        if node := self._try_layout(layout) or self._settled()._try_layout(layout):
            return node
        raise ModelError(_TANGLED)

    def _try_layout(self, layout: Layout) -> Node | None:
        return move(self.draft, self.node, arrange(self.table, layout))

    def _settled(self) -> "View":
        """The same tensor in a node of its own, rearranged in several stages if need be."""
        view, layout = self, self.layout()
        if (node := view._try_layout(layout)) is None and self.origin:
            earlier, movement = self.origin
            view = earlier._in_row_major_order().moved(movement)
            node = view._try_layout(layout := view.layout())
        if node is None:
            raise ModelError(_TANGLED)
        return self.like(node, layout, self.shape)

    def _in_row_major_order(self) -> "View":
        axes = list(range(self.ndim))
        layout = [axes[:-2], axes[-2:-1], axes[-1:]]
        return self.like(self.as_node(layout), layout, self.shape)

    def like(self, node: Node, layout: Layout, shape: Sequence[int]) -> "View":
        """A view of `node` as a source tensor of `shape`, given its `layout`.

        It broadcasts if needed.
        """
        axes = _all_axes(layout, len(shape))
        table = np.broadcast_to(positions(node.shape), lengths(shape, layout))
        table = table.reshape([shape[axis] for axis in axes]).transpose(np.argsort(axes))
        return View(self.draft, node, table)

    def layout(self, alone: Sequence[int] = ()) -> Layout:
        """The layout that moves the least data. Each of `alone` (two at most) gets its own axis."""
        _, height, width = self.node.shape
        spans = [self.span(axis) for axis in range(self.ndim)]
        layout: Layout = [[], [], []]
        for axis in sorted(range(self.ndim), key=lambda axis: -spans[axis]):
            if spans[axis]:
                layout[(spans[axis] < height * width) + (spans[axis] < width)].append(axis)
            elif self.shape[axis] > 1 or axis in alone:
                usual = max(axis + 3 - self.ndim, 0)
                layout[next((n for n in (usual, 1, 2, 0) if not layout[n]), 2)].append(axis)
        if len(layout[1]) == 1 and not layout[2] and self.shape[layout[1][0]] > height:
            # A flattened map is one row, because the kernels' vectors run along the width.
            layout = [layout[0], [], layout[1]]
        axes = [axis for group in layout for axis in group]
        if len(axes) <= 3 and max(map(len, layout)) > 1 and height * width > 1:
            # A reshape has made a new image. Its channel axis is the one that stays within one
            # pixel of the node.
            axes.sort(key=lambda axis: bool(np.ptp(self._line(axis) % (height * width))))
            layout = [axes[:1], axes[1:-1], axes[-1:]]
        if all([axis] in layout for axis in alone):
            return layout
        return self.layout_ending_in(alone)

    def layout_ending_in(self, axes: Sequence[int]) -> Layout:
        """One or two axes as height and width, and all others as channels."""
        others = [axis for group in self.layout() for axis in group if axis not in axes]
        return [others, list(axes[:-1]), [axes[-1]]]

    def spatial_layout(self, axes: Sequence[int]) -> Layout:
        """The layout that moves least, in which each of `axes` is the height or the width."""
        layout = self.layout(alone=axes)
        return self.layout_ending_in(axes) if set(layout[0]) & set(axes) else layout


Value = View | Array
"""A source tensor: computed from the image, or constant."""


def lengths(shape: Sequence[int], layout: Layout) -> tuple[int, ...]:
    return tuple(math.prod(shape[axis] for axis in group) for group in layout)


def arrange(array: Array, layout: Layout) -> Array:
    """Rearrange a source array into the three axes that `layout` describes."""
    return array.transpose(_all_axes(layout, array.ndim)).reshape(lengths(array.shape, layout))


def _all_axes(layout: Layout, rank: int) -> list[int]:
    placed = [axis for group in layout for axis in group]
    return [axis for axis in range(rank) if axis not in placed] + placed
