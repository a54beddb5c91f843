"""How tensors lie in memory: in cells of four pixels by four channels.

    tensor[y][x // 4][channel // 4] = cell = | c0 c1 c2 c3 | c0 c1 c2 c3 | ... | ... |
                                               pixel 0       pixel 1       2     3

A pixel's four channels are the word that a dot-product instruction consumes. Narrowing four
pixels' sums to bytes leaves them in exactly this order, so results are stored without a shuffle.
Float tensors one pixel wide have cells of one pixel, which makes a vector a plain array.

The tensors of matrix products are the exception: they lie as tensor[channel][y][x].
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.tir import Index, Pointer
from ldrdeploy.graph import Node, Shape, ops

CELL = 4


def round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def padded(array: NDArray[Any], axis: int, multiple: int) -> NDArray[Any]:
    """The array, padded with zeros so that the length of `axis` is a multiple of `multiple`."""
    widths = [(0, 0)] * array.ndim
    widths[axis] = (0, -array.shape[axis] % multiple)
    return np.pad(array, widths)


@dataclass(frozen=True)
class RowMajor(ops.Clip):
    """An unchanged float copy of a tensor, laid out for a matrix product."""


@dataclass(frozen=True)
class Layout:
    shape: Shape
    item_bytes: int
    depth: int
    """The channels stored for each pixel, including padding and concatenated neighbours."""
    row_major: bool = False

    @staticmethod
    def of(node: Node) -> "Layout":
        item_bytes, granule = (1, 2 * CELL) if node.quantization else (4, CELL)
        row_major = isinstance(node.op, RowMajor | ops.MatMul)
        return Layout(node.shape, item_bytes, round_up(node.shape.channels, granule), row_major)

    @property
    def cell_pixels(self) -> int:
        return 1 if self.item_bytes > 1 and self.shape.width == 1 else CELL

    @property
    def row_bytes(self) -> int:
        if self.row_major:
            return self.shape.width * self.item_bytes
        return round_up(self.shape.width, self.cell_pixels) * self.depth * self.item_bytes

    @property
    def bytes(self) -> int:
        """Depthwise kernels write rows in pairs, so there is room for an even number."""
        if self.row_major:
            return self.row_bytes * self.shape.height * self.depth
        return self.row_bytes * round_up(self.shape.height, 2)

    def column(self, x: Index) -> Index:
        if self.row_major:
            return x * self.item_bytes
        pixels = self.cell_pixels
        return (x // pixels * pixels * self.depth + x % pixels * CELL) * self.item_bytes

    def channel(self, channel: Index) -> Index:
        if self.row_major:
            return channel * self.shape.height * self.row_bytes
        return (channel // CELL * CELL * self.cell_pixels + channel % CELL) * self.item_bytes


@dataclass(frozen=True)
class Tensor:
    start: Pointer
    layout: Layout
    ring: int = 0
    """If this is not 0, the tensor is a ring buffer of this many rows."""

    def row(self, y: Index) -> Pointer:
        return self.start + (y % self.ring if self.ring else y) * self.layout.row_bytes

    def at(self, y: Index, x: Index, channel: Index) -> Pointer:
        return self.row(y) + self.layout.column(x) + self.layout.channel(channel)
