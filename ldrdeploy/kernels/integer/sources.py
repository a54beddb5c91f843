"""Where an integer convolution finds its input, padding included."""

from typing import Protocol

import numpy as np

from ldrdeploy.graph import Node, arithmetic, ops
from ldrdeploy.kernels.kernel import Kernel
from ldrdeploy.kernels.layout import CELL, Layout, round_up
from ldrdeploy.kernels.tir import Index, Pointer
from ldrdeploy.native.abi import ALIGNMENT


class Source(Protocol):
    """Input as words of four activations: `depth` of them for each of a kernel row's `columns`."""

    columns: int
    depth: int
    word_bytes: int
    """From one word to the next."""
    regular: tuple[int, int]
    """The output columns whose position need not be known in advance."""

    def row(self, y: Index) -> Pointer: ...

    def word(self, row: Pointer, x: Index, column: int) -> Pointer:
        """The first word that output column `x` reads for one column of the kernel."""


class Cells:
    """A stored tensor. Whatever lies outside it is read from one row of zero points."""

    word_bytes = CELL * CELL

    def __init__(self, kernel: Kernel, node: Node, conv: ops.Conv) -> None:
        self.kernel, self.conv, self.node = kernel, conv, kernel.graph[node.inputs[0]]
        self.tensor = kernel.tensors[self.node.name]
        self.columns = conv.kernel[1]
        self.depth = round_up(self.node.shape.channels, CELL) // CELL
        left, across, reach = conv.pads[1], conv.strides[1], (self.columns - 1) * conv.dilations[1]
        self.regular = -(-left // across), (self.node.shape.width - 1 + left - reach) // across + 1
        self.padding = self._fill_padding() if any(conv.pads) else None

    def row(self, y: Index) -> Pointer:
        if self.padding is None:
            spare = self.conv.depthwise  # It may ask for a row more, to complete a pair.
            return self.tensor.row(y.minimum(self.node.shape.height - 1) if spare else y)
        inside = y.within(self.kernel.builder, self.node.shape.height)
        return self.tensor.row(y).unless(inside, self.padding)

    def word(self, row: Pointer, x: Index, column: int) -> Pointer:
        x = x * self.conv.strides[1] + column * self.conv.dilations[1] - self.conv.pads[1]
        if self.padding and not x.always_within(self.node.shape.width):
            return self.padding
        return row + self.tensor.layout.column(x)

    def _fill_padding(self) -> Pointer:
        kernel, layout = self.kernel, self.tensor.layout
        size = Layout.of(self.node).depth * CELL

        def pack() -> np.ndarray:
            zeros = arithmetic.stored_as(self.node).zero_point ^ np.uint8(kernel.isa.flip)
            return np.tile(np.resize(zeros, (size // self.word_bytes, CELL)), CELL)

        cells, row = kernel.table((self.node, "padding"), pack), kernel.allocate(layout.row_bytes)
        for start, length in kernel.builder.spans(size, 2 * kernel.isa.vector_bytes):
            zeros = (cells + start).load("uint8", length)
            for x in kernel.builder.loop(0, layout.shape.width, CELL):
                (row + layout.column(x) + start).store(zeros)
        return row


class Image:
    """The caller's RGB rows, copied into a ring with their padding as they are needed.

        | left padding | R G B R G B ... | right padding |

    A kernel row is then a run of bytes, so that a 3x3 kernel takes nine dot products.
    """

    columns = 1
    word_bytes = CELL

    def __init__(self, kernel: Kernel, node: Node, conv: ops.Conv, ring: int) -> None:
        self.kernel, self.conv, self.ring = kernel, conv, ring
        self.shape = kernel.graph.input.shape
        self.depth = round_up(3 * ((conv.kernel[1] - 1) * conv.dilations[1] + 1), CELL) // CELL
        self.regular = 0, node.shape.width
        self.margin = round_up(3 * conv.pads[1], ALIGNMENT)
        self.row_bytes = round_up(self.margin + 3 * (self.shape.width + conv.pads[3]), ALIGNMENT)
        self.start = kernel.allocate((ring + 1) * self.row_bytes)

        zeros = arithmetic.stored_as(kernel.graph.input).zero_point ^ np.uint8(kernel.isa.flip)
        colours = zeros[(np.arange(self.row_bytes) - self.margin) % 3]
        padding = kernel.table("image padding", lambda: colours)
        for start in kernel.builder.loop(0, self.row_bytes, ALIGNMENT):
            pixels = (padding + start).load("uint8", ALIGNMENT)
            for row in kernel.builder.loop(0, ring + 1):
                (self.start + row * self.row_bytes + start).store(pixels)

    def rows(self, start: Index, stop: Index) -> None:
        builder, size = self.kernel.builder, 3 * self.shape.width
        for y in builder.loop(start, stop):
            source, copy = self.kernel.image + y * size, self._slot(y % self.ring)
            for offset, length in builder.spans(size, 4 * self.kernel.isa.vector_bytes):
                pixels = (source + offset).load("uint8", length)
                (copy + offset).store(pixels ^ self.kernel.isa.flip)

    def row(self, y: Index) -> Pointer:
        inside = y.within(self.kernel.builder, self.shape.height)
        return self._slot(y % self.ring).unless(inside, self._slot(Index(self.ring)))

    def word(self, row: Pointer, x: Index, column: int) -> Pointer:
        return row + (x * self.conv.strides[1] - self.conv.pads[1]) * 3

    def _slot(self, number: Index) -> Pointer:
        return self.start + number * self.row_bytes + self.margin
