"""Convolutions that mix channels: a tiled matrix product, and the cost model for its tiles."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from ldrdeploy.codegen.abi import CACHE_LINE
from ldrdeploy.codegen.floats.points import Point
from ldrdeploy.codegen.integer.inputs import ConvInput
from ldrdeploy.codegen.integer.sinks import Mean, Sink
from ldrdeploy.codegen.integer.weights import Weights
from ldrdeploy.codegen.isa import InstructionSet
from ldrdeploy.codegen.layout import CELL, round_up
from ldrdeploy.codegen.tiles import Term, Tile
from ldrdeploy.codegen.tir import Index, Pointer, Value, interleave

MOST_UNROLLED_TERMS = 9
_MOST_VECTORS = 6
_MOST_PIXELS = 32
_LOOP_DOTS = 4
"""The overhead of one loop iteration, measured in dot products."""


_log = logging.getLogger(__name__)


class DenseShape(NamedTuple):
    channels: int
    width: int
    terms: int
    group: int
    """How many terms' products may be added in 16 bits."""
    pairable: bool
    """Whether the terms can be taken two at a time."""


class TileGroup(NamedTuple):
    """A number of equal tiles that lie side by side across the channels, from channel `first`."""

    first: int
    tiles: int
    tile: Tile


@cache
def choose_tiles(isa: InstructionSet, problem: DenseShape, panel: int = 0) -> list[TileGroup]:
    """Cover the channels with tiles of the best size, and one or two smaller ones for the rest.

    The weights are packed in panels of `panel` channels. With 0, the panels will match the tiles.
    """

    def cycles(tile: Tile) -> float:
        straddles = panel % tile.channels and tile.channels % panel
        return _row_cycles(tile, problem) * (1.05 if straddles else 1)

    def candidates() -> Iterator[list[TileGroup]]:
        for size in range(isa.lanes, (_MOST_VECTORS + 1) * isa.lanes, isa.lanes):
            count = problem.channels // size
            rest = round_up(problem.channels % size, min(isa.lanes, 2 * CELL))
            for half in sorted({0, rest % isa.lanes}):
                parts = [(0, count, size), (count * size, 1, rest - half)]
                parts += [(count * size + rest - half, 1, half)]
                options = [(at, n, _fitting(isa, c, problem)) for at, n, c in parts if n and c]
                if all(tiles for _, _, tiles in options):
                    yield [TileGroup(at, n, min(tiles, key=cycles)) for at, n, tiles in options]

    return min(
        candidates(), key=lambda groups: sum(group.tiles * cycles(group.tile) for group in groups)
    )


def _fitting(isa: InstructionSet, channels: int, problem: DenseShape) -> list[Tile]:
    kinds = [kind for kind in isa.tiles(channels) if problem.pairable or not kind.pairs_terms]
    sizes = sorted({min(problem.width, pixels) for pixels in range(CELL, _MOST_PIXELS + 1, CELL)})
    tiles = (kind(isa, pixels, channels, problem.group) for kind in kinds for pixels in sizes)
    return [tile for tile in tiles if tile.registers <= isa.registers]


def _row_cycles(tile: Tile, problem: DenseShape) -> float:
    isa, terms = tile.isa, problem.terms
    whole, rest = divmod(problem.width, tile.pixels)
    loop = _LOOP_DOTS * isa.costs.dot
    if terms > MOST_UNROLLED_TERMS:
        overhead = loop * (1 + terms / 8)
        last = replace(tile, pixels=rest).cycles(terms, False) + overhead if rest else 0
        return whole * (tile.cycles(terms, False) + overhead) + last + 2 * overhead
    # Unrolled tiles overlap, so a narrow last one has no latency to wait for.
    bulk = 1 + tile.pixels / 1000  # Break ties for smaller tiles, which spill less.
    return problem.width / tile.pixels * tile.cycles(terms, True) * bulk + 2 * loop


_STREAMED_BYTES = 40 * 1024
"""Larger weights are prefetched, since models with such layers outgrow the L2 cache."""


class Dense:
    rows_at_once = 1

    def __init__(self, weights: Weights, source: ConvInput, sink: Sink) -> None:
        self.weights, self.source, self.sink = weights, source, sink
        self.kernel, self.shape = weights.kernel, weights.node.shape
        self.terms = source.rows * source.columns * source.depth

        def tiles_for(isa: InstructionSet, panel: int = 0) -> list[TileGroup]:
            group, pairable = weights.group_words(source, isa), source.depth % 2 == 0
            problem = DenseShape(self.shape.channels, self.shape.width, self.terms, group, pairable)
            return choose_tiles(isa, problem, panel)

        leader = self.kernel.architecture.leader
        self.panel = round_up(tiles_for(leader)[0].tile.channels, leader.lanes)
        self.streams = weights.integer.weight.size > _STREAMED_BYTES and not source.by_row
        self.groups = tiles_for(self.kernel.isa, self.panel)
        for _, count, tile in self.groups:
            chosen = f"{count} x {type(tile).__name__}, {tile.pixels} pixels by {tile.channels}"
            _log.debug("%s on %s: %s channels.", weights.node.name, tile.isa.name, chosen)

    def rows(self, start: Index, stop: Index, shared: bool = False) -> None:
        """Compute these rows. With `shared`, compute only this thread's share of the channels."""
        if not self.source.by_row:
            for tile, channel in self._tiles(shared):
                self._sweep(tile, channel, start, stop)
            return
        for y in self.kernel.builder.loop(start, stop):
            self.source.fetch(y)
            for tile, channel in self._tiles(shared):
                self._sweep(tile, channel, y, y + 1)

    def average(self, mean: Mean) -> None:
        """Compute the layer and its global mean.

        A mean needs all rows, so threads divide the channels.
        """
        for tile, channel in self._tiles(shared=True):
            mean.open(channel, tile.channels)
        self.rows(Index(), Index(self.shape.height), shared=True)
        for tile, channel in self._tiles(shared=True):
            mean.close(channel, tile.channels)

    def _tiles(self, shared: bool) -> Iterator[tuple[Tile, Index]]:
        """Loop over the tiles across the channels, with the first channel of each."""
        kernel = self.kernel
        for first, count, tile in self.groups:
            for number in kernel.shared_loop(count) if shared else kernel.builder.loop(0, count):
                yield tile, number * tile.channels + first

    def _sweep(self, tile: Tile, channel: Index, start: Index, stop: Index) -> None:
        """Compute the same channels in all the rows, so that their weights stay in the cache."""
        builder = self.kernel.builder
        if tile.pairs_terms and self.terms > MOST_UNROLLED_TERMS:
            self._pair_weights(tile, channel)
        dots = self.terms * tile.pixels * len(tile.vectors)
        stride = tile.pixels * max(1, tile.isa.costs.unrolled_dots // dots)
        for y in builder.loop(start, stop):
            for x, span in builder.spans(self.shape.width, stride, self.source.regular):
                for offset in range(0, span, tile.pixels):
                    part = replace(tile, pixels=min(tile.pixels, span - offset))
                    corner = Point(channel, y, x + offset)
                    sums = part.finish(self._multiply(part, corner))
                    self.sink.write([(corner, one) for one in sums])

    def _multiply(self, tile: Tile, corner: Point) -> list[Value]:
        builder, source, unroll = self.kernel.builder, self.source, tile.isa.costs.unrolled_terms

        def terms(row: Index, column: int, first: Index, count: int) -> list[Term]:
            xs = [corner.x + pixel for pixel in range(tile.pixels)]
            number = (row * source.columns + column) * source.depth
            return [
                Term(
                    [source.word(corner.y, x, row, column, depth) for x in xs],
                    self._weights(tile, corner.channel, number + depth),
                    partial(self._paired_weights, tile, corner.channel, number + depth),
                )
                for depth in (first + offset for offset in range(count))
            ]

        def iteration(row: Index, column: int, number: Index, state: list[Value]) -> list[Value]:
            if self.streams:
                iteration = (row * source.columns + column) * (source.depth // unroll) + number
                self._prefetch(tile, corner, iteration)
            return tile.add(state, terms(row, column, number * unroll, unroll))

        def add_row(row: Index, state: list[Value]) -> list[Value]:
            iterations, rest = divmod(source.depth, unroll)
            for column in range(source.columns):
                state = builder.fold(iterations, state, partial(iteration, row, column))
                state = tile.add(state, terms(row, column, Index(source.depth - rest), rest))
            return state

        def start(first: int, count: int, repeats: int) -> Value:
            return self.weights.start(corner.channel + first, count, repeats)

        run = source.runs.shape[1]
        if self.terms > MOST_UNROLLED_TERMS and run == source.depth:
            return builder.fold(source.rows, tile.begin(start), add_row)
        taps = [(Index(r), c) for r in range(source.rows) for c in range(source.columns)]
        every = [term for tap in taps for term in terms(*tap, Index(), source.depth)]
        state = tile.begin(start)
        # A group of terms that is added in 16 bits must not span two runs.
        for first in range(0, len(every), run):
            state = tile.add(state, every[first : first + run])
        return state

    def _pair_weights(self, tile: Tile, channel: Index) -> None:
        """Pair a tile's weights once for all its rows, so that the library needs no second copy."""
        for term in self.kernel.builder.loop(0, self.terms, 2):
            for first in range(0, tile.channels, 2):
                address = self._paired + (term * tile.channels + 2 * first) * CELL
                address.store(self._zipped(tile, channel, term, first))

    def _paired_weights(self, tile: Tile, channel: Index, term: Index, first: int) -> Value:
        if self.terms <= MOST_UNROLLED_TERMS:  # LLVM moves this out of the loops.
            return self._zipped(tile, channel, term, first)
        return (self._paired + (term * tile.channels + 2 * first) * CELL).load("int8", 4 * CELL)

    def _zipped(self, tile: Tile, channel: Index, term: Index, first: int) -> Value:
        quads = [self._weights(tile, channel, term + n)(first - first % CELL, CELL) for n in (0, 1)]
        return interleave(*(quad.view("int32") for quad in quads))[first // 2 % 2].view("int8")

    @cached_property
    def _paired(self) -> Pointer:
        """int8 [term // 2][channel of the tile][term % 2][4]."""
        return self.kernel.allocate(self.terms * CELL * max(g.tile.channels for g in self.groups))

    def _prefetch(self, tile: Tile, corner: Point, iteration: Index) -> None:
        """Prefetch the next channels' weights, a little in each row of the current channels."""
        size = self.terms * tile.channels * CELL
        iterations = self.terms // tile.isa.costs.unrolled_terms
        lines = -(-size // (CACHE_LINE * iterations * self.shape.height))
        panels = self.weights.panels(self.source, self.panel)
        ahead = panels + corner.channel * self.terms * CELL + size
        for line in range(lines):
            (ahead + ((corner.y * iterations + iteration) * lines + line) * CACHE_LINE).prefetch(
                level=2
            )

    def _weights(self, tile: Tile, channel: Index, term: Index) -> Callable[[int, int], Value]:
        if tile.doubles_weights:
            doubled = self.weights.doubled(self.source, channel.constant)
            return lambda _, count: (doubled + term * CELL * count).load("int8", CELL * count)
        panel, panels = self.panel, self.weights.panels(self.source, self.panel)
        in_one_panel = panel % tile.channels == channel.constant % tile.channels == 0

        def load(first: int, count: int) -> Value:
            at, further = (channel, first) if in_one_panel else (channel + first, 0)
            word = (at // panel * self.terms + term) * panel + at % panel + further
            return (panels + word * CELL).load("int8", CELL * count)

        return load
