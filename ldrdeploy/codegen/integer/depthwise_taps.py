"""Depthwise convolution one tap at a time, for instruction sets that have no dot product.

Two pixels by four channels are multiplied into eight int16 lanes. Every pair of pixels that a tap
needs is one half of either a cell, or of a cell that is shifted by one pixel:

    cells       | p0 p1 . p2 p3 | p4 p5 . p6 p7 |
    shifted        | p1 p2 . p3 p4 | p5 p6 . p7 p8 |

With a stride of 2, the even and the odd pixels are first sorted into cells of their own, called
phases. Cells stay in registers as the window slides along, and serve two output rows.
"""

from functools import reduce
from typing import NamedTuple, cast

import numpy as np

from ldrdeploy.codegen.floats.points import Point
from ldrdeploy.codegen.integer.inputs import CellInput
from ldrdeploy.codegen.integer.sinks import Sink
from ldrdeploy.codegen.integer.weights import Weights
from ldrdeploy.codegen.isa.neon import Neon
from ldrdeploy.codegen.layout import CELL
from ldrdeploy.codegen.tiles import Spot, Sums, spots_of
from ldrdeploy.codegen.tir import Index, Pointer, Value, looped, shuffle
from ldrdeploy.graph import arithmetic


class Place(NamedTuple):
    """Which four pixels of the input a register holds."""

    cell: int
    """Counted from the cell that is being written."""
    shifted: bool
    phase: int
    row: int


Window = dict[Place, Value]


class TapDepthwise:
    def __init__(self, weights: Weights, source: CellInput, sink: Sink) -> None:
        self.weights, self.source, self.sink = weights, source, sink
        self.kernel, self.conv, self.shape = weights.kernel, weights.conv, weights.node.shape
        self.isa, conv = cast(Neon, self.kernel.isa), self.conv
        (height, width), (down, across) = conv.kernel, conv.strides
        shares_rows = conv.dilations[0] == 1 and down < height
        self.rows_at_once = 2 if shares_rows and down == 1 and self.isa.registers > 16 else 1
        self.height = height + (self.rows_at_once - 1) * down
        self.columns = [divmod(x * conv.dilations[1] - conv.pads[1], across) for x in range(width)]
        """For each column of the kernel, how many pixels along which phase it lies."""
        self.first_cell = self.columns[0][0] // CELL
        self.last_cell = max((along + 2) // CELL + along % 2 for along, _ in self.columns)
        self.stays_in_int16 = weights.adds_bias_late and len(weights.tap_groups) <= 2
        zeros = arithmetic.stored_as(source.node).zero_point ^ np.uint8(self.isa.flip)
        self.zeros = self.kernel.table((source.node, "zero points"), lambda: zeros)

    def rows(self, start: Index, stop: Index) -> None:
        builder = self.kernel.builder
        for y in builder.loop(start, stop, self.rows_at_once):
            rows = [self.source.row(y, Index(row)) for row in range(self.height)]
            for channel in builder.loop(0, self.shape.channels, CELL):
                self._slide(rows, Point(channel, y, Index()))

    def _slide(self, rows: list[Pointer], corner: Point) -> None:
        def advance(x: Index, pixels: int, window: Window) -> Window:
            for cell in range(0, pixels, CELL):
                at = corner.moved(2, x + cell)
                window = self._extended(window, rows, at, self.last_cell)
                self._write(window, at, min(CELL, pixels - cell))
                window = {
                    place._replace(cell=place.cell - 1): pixels
                    for place, pixels in window.items()
                    if place.cell > self.first_cell
                }
            return window

        def iterate(number: Index, state: list[Value]) -> list[Value]:
            moved = advance(number * stride, stride, dict(zip(places, state, strict=True)))
            return [moved[place] for place in places]

        window: Window = {}
        for cell in range(self.first_cell, self.last_cell):
            window = self._extended(window, rows, corner, cell)
        places, stride = list(window), CELL * self.isa.costs.depthwise_cells
        # The loop stops before the cells that it reads ahead reach the padding.
        inside = self.source.node.shape.width // self.conv.strides[1] - self.last_cell * CELL
        loop = looped(self.shape.width, stride, (0, inside))
        state = self.kernel.builder.fold(len(loop), list(window.values()), iterate)
        window = dict(zip(places, state, strict=True))
        advance(Index(loop.stop), self.shape.width - loop.stop, window)

    def _extended(self, window: Window, rows: list[Pointer], corner: Point, cell: int) -> Window:
        """The window with one more cell of each row and phase. LLVM drops what no tap reads."""
        window, across = dict(window), self.conv.strides[1]
        for number, row in enumerate(rows):
            for phase in sorted({phase for _, phase in self.columns}):
                xs = [(corner.x + cell * CELL + pixel) * across + phase for pixel in range(CELL)]
                window[Place(cell, False, phase, number)] = new = self._pixels(row, xs, corner)
                if old := window.get(Place(cell - 1, False, phase, number)):
                    window[Place(cell - 1, True, phase, number)] = shuffle(
                        [old, new], range(1, 5)
                    ).opaque()
        return window

    def _pixels(self, row: Pointer, xs: list[Index], corner: Point) -> Value:
        """The words of a row's pixels at `xs`, with the zero points for those in the padding."""
        layout, width = self.source.tensor.layout, self.source.node.shape.width
        sources, lanes = [], []
        for pixel, x in enumerate(xs):
            if x.always_within(width):
                pixel = x.constant % CELL
                cell = row + layout.column(x - pixel) + layout.channel(corner.channel)
                words = cell.load("int32", CELL)
            else:
                words = (self.zeros + corner.channel).load("int32").broadcast(CELL)
            sources += [] if words in sources else [words]
            lanes.append(sources.index(words) * CELL + pixel)
        return shuffle(sources, lanes).opaque()

    def _write(self, window: Window, corner: Point, pixels: int) -> None:
        """Write one cell of each output row."""
        firsts, results = range(0, pixels, 2), []
        for below in range(self.rows_at_once):
            groups = self._partial_sums(window, corner.channel, below, firsts)
            add_up = self._saturated if self.stays_in_int16 else self._widened
            results.append((corner.moved(1, corner.y + below), add_up(groups, corner.channel)))
        self.sink.write(results)

    def _partial_sums(
        self, window: Window, channel: Index, below: int, firsts: range
    ) -> list[list[Value]]:
        """For each group of taps, an int16 sum for the pair of pixels at each of `firsts`."""
        taps = self.weights.taps + channel * self.conv.weight[0].size
        group_of = {tap: n for n, group in enumerate(self.weights.tap_groups) for tap in group}
        sums: dict[tuple[int, int], Value] = {}
        for tap, group in sorted(group_of.items()):
            row, column = divmod(tap, self.conv.kernel[1])
            along, phase = self.columns[column]
            for first in firsts:
                cell, pixel = divmod(first + along, CELL)
                place = Place(cell, bool(pixel % 2), phase, row + below * self.conv.strides[0])
                factors = window[place].view("int8"), self.isa.word(taps + tap * CELL)
                halves = (factor.part(pixel // 2 * 8, 8) for factor in factors)
                sums[group, first] = self.isa.multiply_add(sums.get((group, first)), *halves)
        return [[sums[group, x] for x in firsts] for group in range(len(self.weights.tap_groups))]

    def _saturated(self, groups: list[list[Value]], channel: Index) -> Sums:
        """Add one or two groups without widening them. The sink adds the bias."""
        totals = [reduce(Value.add_saturating, pair) for pair in zip(*groups, strict=True)]
        spots = spots_of([Spot(0, 0)])
        return Sums(totals, [spots[: 2 * CELL], spots[2 * CELL :]][: len(totals)])

    def _widened(self, groups: list[list[Value]], channel: Index) -> Sums:
        totals = [self.weights.start(channel, CELL)] * (2 * len(groups[0]))
        for group in groups:
            pixels = [pair.part(start, CELL) for pair in group for start in (0, CELL)]
            totals = [a + b.cast("int32") for a, b in zip(totals, pixels, strict=True)]
        return Sums.of_pixels(totals)
