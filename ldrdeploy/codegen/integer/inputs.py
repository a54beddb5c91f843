"""Where an integer convolution finds its input, padding included."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.layout import CELL, Layout, padded, round_up
from ldrdeploy.codegen.tir import Index, Pointer
from ldrdeploy.graph import Node, arithmetic, int16_sums, ops


class ConvInput(Protocol):
    """The input of one output pixel, as `rows` by `columns` by `depth` words of four bytes."""

    rows: int
    columns: int
    depth: int
    regular: tuple[int, int]
    """The range of output columns that touch no padding, and so can share one loop."""
    runs: int16_sums.Columns
    """Which of a filter's weights meets each byte of each term."""
    by_row: bool
    """Whether each output row needs a `fetch` first."""

    def fetch(self, y: Index) -> None:
        """Prepare the input of output row `y`."""

    def word(self, y: Index, x: Index, row: Index, column: int, depth: Index) -> Pointer:
        """One term of the output pixel at `y` and `x`."""


class CellInput:
    """A stored tensor as input. Padding is read from a row that is filled with zero points."""

    by_row = False

    def __init__(self, kernel: KernelWriter, node: Node, conv: ops.Conv) -> None:
        self.kernel, self.conv, self.node = kernel, conv, kernel.graph[node.inputs[0]]
        self.tensor = kernel.tensors[self.node.name]
        self.rows, self.columns = conv.kernel
        self.depth = round_up(self.node.shape.channels, CELL) // CELL
        self.runs = int16_sums.tensor_runs(self.node.shape.channels, conv.kernel)
        left, across, reach = conv.pads[1], conv.strides[1], (self.columns - 1) * conv.dilations[1]
        self.regular = -(-left // across), (self.node.shape.width - 1 + left - reach) // across + 1
        self.padding = self._fill_padding() if any(conv.pads) else None

    def fetch(self, y: Index) -> None:
        """A stored tensor needs no preparation."""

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
