"""Depthwise convolution by dot products down the columns of the kernel.

Cells of four input rows are interleaved, so that each 32-bit lane holds one channel of one column:

    row 0  a0 b0 c0 d0 ...            lane a        lane b
    row 1  a1 b1 c1 d1 ...    ->    a0 a1 a2 a3 | b0 b1 b2 b3 | ...    for each of four pixels
    row 2, row 3 alike

Against the weights (w0 w1 w2 0), three such columns give one output of a 3x3 kernel; against
(0 w0 w1 w2) they give the one below it. Columns stay in registers as the window slides along.
"""

from itertools import product

import numpy as np

from ldrdeploy.codegen.floats.points import Point
from ldrdeploy.codegen.integer.inputs import CellInput
from ldrdeploy.codegen.integer.sinks import Sink
from ldrdeploy.codegen.integer.weights import Weights
from ldrdeploy.codegen.layout import CELL, round_up
from ldrdeploy.codegen.tiles import Sums
from ldrdeploy.codegen.tir import Index, Pointer, Value, interleave, looped, shuffle
from ldrdeploy.graph import arithmetic

Window = dict[int, list[Value]]
"""Interleaved columns, keyed by distance from the current pixel. Each vector holds four rows."""


class DotDepthwise:
    def __init__(self, weights: Weights, source: CellInput, sink: Sink) -> None:
        self.weights, self.source, self.sink = weights, source, sink
        self.kernel, self.conv, self.shape = weights.kernel, weights.conv, weights.node.shape
        height, down = self.conv.kernel[0], self.conv.strides[0]
        self.rows_at_once = 2 if self.conv.dilations[0] == 1 and down < height else 1
        self.height = height + (self.rows_at_once - 1) * down
        # For each output row, the first input row of every four that it is summed from.
        self.fours = [range(0, height, CELL), range(down, down + height, CELL)][: self.rows_at_once]
        if self.height <= round_up(height, CELL):
            self.fours = self.fours[:1] * self.rows_at_once
        self.firsts = sorted({first for fours in self.fours for first in fours})
        zeros = arithmetic.stored_as(source.node).zero_point ^ np.uint8(self.kernel.isa.flip)
        self.zeros = self.kernel.table((source.node, "columns"), lambda: zeros.repeat(CELL))

    def rows(self, start: Index, stop: Index) -> None:
        builder, lanes = self.kernel.builder, self.kernel.isa.lanes
        for y in builder.loop(start, stop, self.rows_at_once):
            rows = [self.source.row(y, Index(row)) for row in range(self.height)]
            for channel, count in builder.spans(self.shape.channels, lanes):
                self._slide(rows, Point(channel, y, Index()), round_up(count, min(lanes, 2 * CELL)))

    def _slide(self, rows: list[Pointer], corner: Point, lanes: int) -> None:
        def advance(x: Index, pixels: int, window: Window) -> Window:
            for cell in range(0, pixels, CELL):
                at = corner.moved(2, x + cell)
                window = self._cell(rows, at, min(CELL, pixels - cell), lanes, window)
            return window

        stride = CELL * self.kernel.isa.costs.depthwise_cells
        first, last = self.source.regular
        loop = looped(self.shape.width, stride, (max(first, 1), last))
        window = advance(Index(), min(loop.start, self.shape.width), {})
        chunks = len(self.firsts)

        def restore(state: list[Value]) -> Window:
            return {at: state[n * chunks : (n + 1) * chunks] for n, at in enumerate(sorted(window))}

        def flatten(columns: Window) -> list[Value]:
            return [vector for at in sorted(window) for vector in columns[at]]

        def iterate(number: Index, state: list[Value]) -> list[Value]:
            return flatten(advance(number * stride + loop.start, stride, restore(state)))

        state = self.kernel.builder.fold(len(loop), flatten(window), iterate)
        advance(Index(loop.stop), self.shape.width - loop.stop, restore(state))

    def _cell(
        self, rows: list[Pointer], corner: Point, pixels: int, lanes: int, window: Window
    ) -> Window:
        """Write one cell of each output row, and return the window for the next cell."""
        isa, conv, window = self.kernel.isa, self.conv, dict(window)
        across, gap, left = conv.strides[1], conv.dilations[1], conv.pads[1]
        origin = corner.x * across
        padding = [(self.zeros + corner.channel * 4).load("int8", 4 * lanes)] * len(self.firsts)

        def column(at: int) -> list[Value]:
            if not (origin + at).always_within(self.source.node.shape.width):
                window.setdefault(at, padding)
                return padding
            if at not in window:
                first = at - at % CELL
                window.update(enumerate(self._zip(rows, origin + first, corner, lanes), first))
            return window[at]

        reach = (pixels - 1) * across + (conv.kernel[1] - 1) * gap
        columns = [column(at - left) for at in range(reach + 1)]
        results = []
        for below in range(self.rows_at_once):
            row = [self.weights.start(corner.channel, lanes) for _ in range(pixels)]
            taps, group = self._taps(below, corner.channel, lanes), self.weights.group_columns
            for first, pixel in product(range(0, len(taps), group or 1), range(pixels)):
                factors = [
                    (columns[pixel * across + x * gap][chunk], weights)
                    for x, chunk, weights in taps[first : first + (group or 1)]
                ]
                row[pixel] = isa.add_products(row[pixel], factors, short=group > 0)
            results.append((corner.moved(1, corner.y + below), Sums.of_pixels(row)))
        self.sink.write(results)
        moved = CELL * across
        return {at - moved: vectors for at, vectors in window.items() if at - moved >= -left}

    def _taps(self, below: int, channel: Index, lanes: int) -> list[tuple[int, int, Value]]:
        """(kernel column, which four input rows, weights) for the output row that is `below`."""
        taps = []
        for first in self.fours[below]:
            top = first - below * self.conv.strides[0]
            for column in range(self.conv.kernel[1]):
                table = self.weights.column(tuple(range(top, top + CELL)), column)
                weights = (table + channel * 4).load("int8", 4 * lanes)
                taps.append((column, self.firsts.index(first), weights))
        return taps

    def _zip(self, rows: list[Pointer], x: Index, corner: Point, lanes: int) -> list[list[Value]]:
        layout = self.source.tensor.layout
        offset = layout.column(x) + layout.channel(corner.channel)
        size = min(4 * lanes, self.kernel.isa.load_bytes)
        cells = [
            [(row + offset + at).load("int8", size) for at in range(0, 4 * lanes, size)]
            for row in rows
        ]
        chunks = []
        for first in self.firsts:
            a, b, c, d = (cells[first : first + CELL] * CELL)[:CELL]
            pairs = zip(_zip_bytes(a, b), _zip_bytes(c, d), strict=True)
            fours = [interleave(upper.view("int16"), lower.view("int16")) for upper, lower in pairs]
            chunks.append([column.view("int8") for half in fours for column in half])
        return [list(column) for column in zip(*chunks, strict=True)]


def _zip_bytes(first: list[Value], second: list[Value]) -> list[Value]:
    """`interleave` for two rows' cells, which were each loaded whole or in two halves."""
    if len(first) == 1:
        return interleave(first[0], second[0])
    order = [lane + side for lane in range(8) for side in (0, 8)]
    return [shuffle(halves, order) for halves in zip(first, second, strict=True)]
