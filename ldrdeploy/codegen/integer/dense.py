"""Convolutions that mix channels, as tiles of a matrix product read straight from the input."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from ldrdeploy.codegen.abi import CACHE_LINE
from ldrdeploy.codegen.floats.points import Point
from ldrdeploy.codegen.integer.sinks import Mean, Sink
from ldrdeploy.codegen.integer.sources import Source
from ldrdeploy.codegen.integer.split import SplitCells
from ldrdeploy.codegen.integer.tiles import PairTile, Term, Tile
from ldrdeploy.codegen.integer.tiling import MOST_UNROLLED_TERMS, Problem, choose_tiles
from ldrdeploy.codegen.integer.weights import Weights
from ldrdeploy.codegen.layout import CELL, round_up
from ldrdeploy.codegen.tir import Index, Value

_STREAMED_BYTES = 40 * 1024
"""Larger layers belong to models that outgrow the second-level cache."""


class Dense:
    rows_at_once = 1

    def __init__(self, weights: Weights, source: Source, sink: Sink) -> None:
        self.weights, self.source, self.sink = weights, source, sink
        self.kernel, self.shape = weights.kernel, weights.node.shape
        self.terms = source.rows * source.columns * source.depth
        problem = Problem(self.shape.channels, self.shape.width, self.terms)
        leader = self.kernel.architecture.leader
        self.panel = round_up(choose_tiles(leader, problem)[0].tile.channels, leader.lanes)
        self.streams = weights.integer.weight.size > _STREAMED_BYTES and not source.by_row
        problem = problem._replace(split=isinstance(source, SplitCells))
        self.bands = choose_tiles(self.kernel.isa, problem, self.panel)

    def rows(self, start: Index, stop: Index, shared: bool = False) -> None:
        """With `shared`, only this call's share of the channels."""
        if not self.source.by_row:
            for tile, channel in self._tiles(shared):
                self._sweep(tile, channel, start, stop)
            return
        for y in self.kernel.builder.loop(start, stop):
            self.source.fetch(y)
            for tile, channel in self._tiles(shared):
                self._sweep(tile, channel, y, y + 1)

    def average(self, mean: Mean) -> None:
        """A mean needs all rows, so threads divide the channels."""
        for tile, channel in self._tiles(shared=True):
            mean.open(channel, tile.channels)
        self.rows(Index(), Index(self.shape.height), shared=True)
        for tile, channel in self._tiles(shared=True):
            mean.close(channel, tile.channels)

    def _tiles(self, shared: bool) -> Iterator[tuple[Tile, Index]]:
        """Loop over the tiles across the channels, with the first channel of each."""
        kernel = self.kernel
        for first, count, tile in self.bands:
            for number in kernel.shared_loop(count) if shared else kernel.builder.loop(0, count):
                yield tile, number * tile.channels + first

    def _sweep(self, tile: Tile, channel: Index, start: Index, stop: Index) -> None:
        """The same channels in all the rows, so that their weights stay close at hand."""
        builder = self.kernel.builder
        dots = self.terms * tile.pixels * len(tile.vectors)
        stride = tile.pixels * max(1, tile.isa.costs.dots_a_turn // dots)
        for y in builder.loop(start, stop):
            for x, span in builder.spans(self.shape.width, stride, self.source.regular):
                for offset in range(0, span, tile.pixels):
                    part = replace(tile, pixels=min(tile.pixels, span - offset))
                    corner = Point(channel, y, x + offset)
                    for sums in part.finish(self._multiply(part, corner)):
                        self.sink.write(corner, sums)

    def _multiply(self, tile: Tile, corner: Point) -> list[Value]:
        builder, source, unroll = self.kernel.builder, self.source, tile.isa.costs.terms_a_turn

        def terms(row: Index, column: int, first: Index, count: int) -> list[Term]:
            xs = [corner.x + pixel for pixel in range(tile.pixels)]
            number = (row * source.columns + column) * source.depth
            return [
                Term(
                    [source.word(corner.y, x, row, column, depth) for x in xs],
                    self._weights(tile, corner.channel, number + depth),
                )
                for depth in (first + step for step in range(count))
            ]

        def turn(row: Index, column: int, number: Index, state: list[Value]) -> list[Value]:
            if self.streams:
                turn = (row * source.columns + column) * (source.depth // unroll) + number
                self._prefetch(tile, corner, turn)
            return tile.add(state, terms(row, column, number * unroll, unroll))

        def add_row(row: Index, state: list[Value]) -> list[Value]:
            turns, rest = divmod(source.depth, unroll)
            for column in range(source.columns):
                state = builder.fold(turns, state, partial(turn, row, column))
                state = tile.add(state, terms(row, column, Index(source.depth - rest), rest))
            return state

        state = tile.begin(self.weights.bias + corner.channel * 4)
        if self.terms > MOST_UNROLLED_TERMS:
            return builder.fold(source.rows, state, add_row)
        taps = [(Index(r), c) for r in range(source.rows) for c in range(source.columns)]
        return tile.add(state, [t for tap in taps for t in terms(*tap, Index(), source.depth)])

    def _prefetch(self, tile: Tile, corner: Point, turn: Index) -> None:
        """Fetch the weights of the next channels, spread evenly over the rows of these."""
        size = self.terms * tile.channels * CELL
        turns = self.terms // tile.isa.costs.terms_a_turn
        lines = -(-size // (CACHE_LINE * turns * self.shape.height))
        panels = self.weights.panels(self.source, self.panel)
        ahead = panels + corner.channel * self.terms * CELL + size
        for line in range(lines):
            (ahead + ((corner.y * turns + turn) * lines + line) * CACHE_LINE).prefetch(level=2)

    def _weights(self, tile: Tile, channel: Index, term: Index) -> Callable[[int, int], Value]:
        if isinstance(tile, PairTile):
            doubled = self.weights.doubled(self.source, channel.constant)
            return lambda _, count: (doubled + term * CELL * count).load("int8", CELL * count)
        panel, panels = self.panel, self.weights.panels(self.source, self.panel)
        in_one_panel = panel % tile.channels == channel.constant % tile.channels == 0

        def load(first: int, count: int) -> Value:
            at, further = (channel, first) if in_one_panel else (channel + first, 0)
            word = (at // panel * self.terms + term) * panel + at % panel + further
            return (panels + word * CELL).load("int8", CELL * count)

        return load
