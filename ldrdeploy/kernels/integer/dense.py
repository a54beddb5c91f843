"""Convolutions that mix channels, as tiles of a matrix product read straight from the input."""

from collections.abc import Callable
from dataclasses import replace

from ldrdeploy.kernels.floats.points import Point
from ldrdeploy.kernels.integer.sinks import Sink
from ldrdeploy.kernels.integer.sources import Image, Source
from ldrdeploy.kernels.integer.tiles import Term, Tile
from ldrdeploy.kernels.integer.tiling import MOST_UNROLLED_TERMS, choose_tiles
from ldrdeploy.kernels.integer.weights import Weights
from ldrdeploy.kernels.layout import CELL
from ldrdeploy.kernels.tir import Index, Value

_TERMS_A_TURN = 2


class Dense:
    rows_at_once = 1

    def __init__(self, weights: Weights, source: Source, sink: Sink) -> None:
        self.weights, self.source, self.sink = weights, source, sink
        self.kernel, self.conv, self.shape = weights.kernel, weights.conv, weights.node.shape
        self.terms = self.conv.kernel[0] * source.columns * source.depth
        self.panels = weights.panels(from_image=isinstance(source, Image))
        self.bands = choose_tiles(
            self.kernel.isa, self.shape.channels, self.shape.width, self.terms
        )

    def rows(self, start: Index, stop: Index) -> None:
        for first, count, tile in self.bands:
            for number in self.kernel.builder.loop(0, count):
                self._sweep(tile, number * tile.channels + first, start, stop)

    def share_of_channels(self) -> None:
        """All rows of this call's share of the channels."""
        for first, count, tile in self.bands:
            for number in self.kernel.shared_loop(count):
                channel = number * tile.channels + first
                self.sink.open(channel, tile.channels)
                self._sweep(tile, channel, Index(), Index(self.shape.height))
                self.sink.close(channel, tile.channels)

    def _sweep(self, tile: Tile, channel: Index, start: Index, stop: Index) -> None:
        """The same channels in all the rows, so that their weights stay close at hand."""
        builder = self.kernel.builder
        for y in builder.loop(start, stop):
            for x, pixels in builder.spans(self.shape.width, tile.pixels, self.source.regular):
                part = replace(tile, pixels=pixels)
                sums = part.finish(self._multiply(part, Point(channel, y, x)))
                for cell in range(0, pixels, CELL):
                    for (first, _), vectors in zip(part.vectors, sums, strict=True):
                        corner = Point(channel + first, y, x + cell)
                        self.sink.write(corner, vectors[cell : cell + CELL])

    def _multiply(self, tile: Tile, corner: Point) -> list[Value]:
        builder, source, conv = self.kernel.builder, self.source, self.conv

        def terms(row: Index, column: int, first: Index, count: int) -> list[Term]:
            y = corner.y * conv.strides[0] + row * conv.dilations[0] - conv.pads[0]
            start = source.row(y)
            words = [source.word(start, corner.x + pixel, column) for pixel in range(tile.pixels)]
            number = (row * source.columns + column) * source.depth
            return [
                Term(
                    [word + (first + step) * source.word_bytes for word in words],
                    self._weights(corner.channel, number + first + step),
                )
                for step in range(count)
            ]

        def add_row(row: Index, state: list[Value]) -> list[Value]:
            turns, rest = divmod(source.depth, _TERMS_A_TURN)
            for column in range(source.columns):

                def turn(number: Index, state: list[Value], column: int = column) -> list[Value]:
                    first = number * _TERMS_A_TURN
                    return tile.add(state, terms(row, column, first, _TERMS_A_TURN))

                state = builder.fold(turns, state, turn)
                state = tile.add(state, terms(row, column, Index(source.depth - rest), rest))
            return state

        state = tile.begin(self.weights.bias + corner.channel * 4)
        if self.terms > MOST_UNROLLED_TERMS:
            return builder.fold(conv.kernel[0], state, add_row)
        taps = [(Index(r), c) for r in range(conv.kernel[0]) for c in range(source.columns)]
        return tile.add(
            state, [term for tap in taps for term in terms(*tap, Index(), source.depth)]
        )

    def _weights(self, channel: Index, term: Index) -> Callable[[int, int], Value]:
        panel = self.kernel.architecture.panel

        def load(first: int, count: int) -> Value:
            at = channel + first
            word = (at // panel * self.terms + term) * panel + at % panel
            address = self.panels + word * CELL
            return address.load("int8", CELL * count)

        return load
