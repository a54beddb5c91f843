"""Where an integer convolution finds its input, padding included."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.kernel import Kernel
from ldrdeploy.codegen.layout import CELL, Layout, padded, round_up
from ldrdeploy.codegen.tir import Index, Pointer
from ldrdeploy.graph import Node, arithmetic, ops


class Source(Protocol):
    """An output pixel's input as terms: `rows` by `columns` by `depth` words of four bytes."""

    rows: int
    columns: int
    depth: int
    regular: tuple[int, int]
    """The output columns whose position need not be known in advance."""
    by_row: bool
    """Whether each output row needs a `fetch` first."""

    def fetch(self, y: Index) -> None:
        """Make ready the input of output row `y`."""

    def word(self, y: Index, x: Index, row: Index, column: int, depth: Index) -> Pointer:
        """One term of the output pixel at `y` and `x`."""

    def arrange(self, weight: NDArray[np.int8]) -> NDArray[np.int8]:
        """Weights of [output][row][column][input] as [output][term][4]."""


class Cells:
    """A stored tensor. Whatever lies outside it is read from one row of zero points."""

    by_row = False

    def __init__(self, kernel: Kernel, node: Node, conv: ops.Conv) -> None:
        self.kernel, self.conv, self.node = kernel, conv, kernel.graph[node.inputs[0]]
        self.tensor = kernel.tensors[self.node.name]
        self.rows, self.columns = conv.kernel
        self.depth = round_up(self.node.shape.channels, CELL) // CELL
        left, across, reach = conv.pads[1], conv.strides[1], (self.columns - 1) * conv.dilations[1]
        self.regular = -(-left // across), (self.node.shape.width - 1 + left - reach) // across + 1
        self.padding = self._fill_padding() if any(conv.pads) else None

    def fetch(self, y: Index) -> None:
        """All rows are ready."""

    def row(self, y: Index, row: Index) -> Pointer:
        """The input under one row of the kernel, for output row `y`."""
        conv, height = self.conv, self.node.shape.height
        y = y * conv.strides[0] + row * conv.dilations[0] - conv.pads[0]
        if self.padding is None:
            # A depthwise kernel may ask for a row too many, to complete a pair.
            return self.tensor.row(y.minimum(height - 1) if conv.depthwise else y)
        return self.tensor.row(y).unless(y.within(self.kernel.builder, height), self.padding)

    def word(self, y: Index, x: Index, row: Index, column: int, depth: Index) -> Pointer:
        x = x * self.conv.strides[1] + column * self.conv.dilations[1] - self.conv.pads[1]
        if self.padding and not x.always_within(self.node.shape.width):
            return self.padding + depth * CELL * CELL
        return self.row(y, row) + self.tensor.layout.column(x) + depth * CELL * CELL

    def arrange(self, weight: NDArray[np.int8]) -> NDArray[np.int8]:
        return padded(weight, 3, CELL).reshape(len(weight), -1, CELL)

    def _fill_padding(self) -> Pointer:
        kernel, layout = self.kernel, self.tensor.layout
        depth = Layout.of(self.node).depth

        def pack() -> NDArray[np.uint8]:
            zeros = arithmetic.stored_as(self.node).zero_point ^ np.uint8(kernel.isa.flip)
            return np.tile(padded(zeros, 0, depth).reshape(-1, CELL), CELL)

        cells, row = kernel.table((self.node, "padding"), pack), kernel.allocate(layout.row_bytes)
        for start, length in kernel.builder.spans(depth * CELL, 2 * kernel.isa.vector_bytes):
            zeros = (cells + start).load("uint8", length)
            for x in kernel.builder.loop(0, layout.shape.width, CELL):
                (row + layout.column(x) + start).store(zeros)
        return row
