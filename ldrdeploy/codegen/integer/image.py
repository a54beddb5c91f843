"""The caller's RGB pixels as the input of an integer convolution.

The rows that one output row reads are copied side by side, with their padding. A row of the
kernel is then a run of bytes, which is read four at a time, as `int16_sums.image_words` shows.
"""

from functools import reduce
from itertools import chain

import numpy as np

from ldrdeploy.codegen.abi import ALIGNMENT
from ldrdeploy.codegen.kernel import KernelWriter
from ldrdeploy.codegen.layout import CELL, round_up
from ldrdeploy.codegen.tir import Index, Pointer, Value, gather
from ldrdeploy.graph import Node, arithmetic, int16_sums, ops

_PIXELS_AT_ONCE = 16


class ImageInput:
    """A `ConvInput` with a single row, in which every word counts as a column."""

    rows = depth = 1
    by_row = True

    def __init__(self, kernel: KernelWriter, node: Node, conv: ops.Conv) -> None:
        self.kernel, self.conv, self.shape = kernel, conv, kernel.graph.input.shape
        self.width, self.regular = node.shape.width, (0, node.shape.width)
        self.pixel_bytes = 3 * conv.strides[1]
        self.margin = round_up(3 * conv.pads[1], ALIGNMENT)
        self.pitch = round_up(self.margin + 3 * (self.shape.width + conv.pads[3]), ALIGNMENT)

        # Where each of the kernel's (channel, row, column) lies for the first output pixel.
        channels, rows, columns = np.indices((3, *conv.kernel)).reshape(3, -1)
        columns = columns * conv.dilations[1] - conv.pads[1]
        taps = rows * self.pitch + self.margin + 3 * columns + channels
        self.whole, self.collected = (
            [taps[word[word >= 0]].tolist() for word in words]
            for words in int16_sums.image_words(conv)
        )
        self.runs = int16_sums.image_runs(conv)
        self.columns = len(self.whole) + len(self.collected)

        self.plane = round_up(self.width, _PIXELS_AT_ONCE) * CELL
        self.copies = kernel.allocate(
            conv.kernel[0] * self.pitch + _PIXELS_AT_ONCE * self.pixel_bytes
        )
        self.planes = kernel.allocate(len(self.collected) * self.plane)
        zeros = arithmetic.stored_as(kernel.graph.input).zero_point ^ np.uint8(kernel.isa.flip)
        colours = zeros[(np.arange(self.pitch) - self.margin) % 3]
        self.padding = kernel.table("image padding", lambda: colours)
        for row in kernel.builder.loop(0, conv.kernel[0]):
            self._copy(self.padding, self.copies + row * self.pitch, self.pitch, 0)

    def fetch(self, y: Index) -> None:
        builder, conv, size = self.kernel.builder, self.conv, 3 * self.shape.width
        for row in builder.loop(0, conv.kernel[0]):
            source = y * conv.strides[0] + row * conv.dilations[0] - conv.pads[0]
            copy = self.copies + row * self.pitch + self.margin
            inside = Index.of(source.within(builder, self.shape.height))
            for _ in builder.loop(0, inside):
                self._copy(self.kernel.image + source * size, copy, size, self.kernel.isa.flip)
            for _ in builder.loop(inside, 1):
                self._copy(self.padding + self.margin, copy, size, 0)
        for number, word in enumerate(self.collected):
            for x in builder.loop(0, self.width, _PIXELS_AT_ONCE):
                parts = (self._bytes(tap, x) << 8 * place for place, tap in enumerate(word))
                (self.planes + number * self.plane + x * CELL).store(reduce(Value.__or__, parts))

    def word(self, y: Index, x: Index, row: Index, column: int, depth: Index) -> Pointer:
        if column < len(self.whole):
            offset = self.whole[column][0] % self.pitch - self.margin
            copy = (self.copies + (self.whole[column][0] - offset)).anchored()
            return copy + x * self.pixel_bytes + offset
        return (self.planes + (column - len(self.whole)) * self.plane).anchored() + x * CELL

    def _bytes(self, tap: int, x: Index) -> Value:
        """Load one tap for several output pixels, as pairs of bytes if possible: they shuffle
        faster.
        """
        addresses = [
            self.copies + (x + pixel) * self.pixel_bytes + tap for pixel in range(_PIXELS_AT_ONCE)
        ]
        return (
            gather(addresses, "uint8" if self.pixel_bytes % 2 else "uint16").cast("uint32") & 0xFF
        )

    def _copy(self, source: Pointer, copy: Pointer, size: int, flip: int) -> None:
        """Copy in pieces of a power of two, which LLVM handles well. The last piece may overlap."""
        length = min(1 << size.bit_length() - 1, ALIGNMENT * (1 + self.kernel.isa.lanes // 16))
        whole = self.kernel.builder.loop(0, size - length, length)
        for offset in chain(whole, [Index(size - length)]):
            (copy + offset).store((source + offset).load("uint8", length) ^ flip)
