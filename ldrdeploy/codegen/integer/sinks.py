"""Epilogues: turn a convolution's sums into requantized bytes, floats or a global mean."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from typing import TypeVar

from ldrdeploy.codegen.floats.evaluator import Evaluator
from ldrdeploy.codegen.floats.points import Point, Points, cells, per_channel
from ldrdeploy.codegen.integer.weights import Weights
from ldrdeploy.codegen.layout import CELL, round_up
from ldrdeploy.codegen.plan import FusedKernel
from ldrdeploy.codegen.tiles import Spot, Sums, spots_of
from ldrdeploy.codegen.tir import Index, Pointer, Value, shuffle

T = TypeVar("T")
Result = tuple[Point, Sums]
"""Sums, and the corner that their spots are counted from."""

_INTERLEAVED = 4
"""How many results are requantized side by side, so that no instruction waits for the last one."""


class Sink(ABC):
    def __init__(self, weights: Weights, fused: FusedKernel) -> None:
        self.weights, self.kernel, self.node = weights, weights.kernel, weights.node
        self.fused = fused

    def write(self, results: Sequence[Result]) -> None:
        for residual in self.node.inputs[1:]:
            results = [(at, self._with_residual(residual, at, sums)) for at, sums in results]
        self._finish(results)

    @abstractmethod
    def _finish(self, results: Sequence[Result]) -> None: ...

    def _with_residual(self, name: str, corner: Point, sums: Sums) -> Sums:
        products = [
            address.load(self.kernel.isa.stored, len(spots)).cast("int32")
            * _factors(self.weights.residual_weights, corner, spots).cast("int32")
            for address, spots in self._runs(name, corner, sums)
        ]
        lanes = {spot: lane for lane, spot in enumerate(spots_of(sums.cells))}
        vectors = [
            vector + shuffle(products, [lanes[spot] for spot in spots])
            for vector, spots in zip(sums.vectors, sums.spots, strict=True)
        ]
        return replace(sums, vectors=vectors)

    def _runs(self, name: str, corner: Point, sums: Sums) -> Iterator[tuple[Pointer, list[Spot]]]:
        """The address and the spots of each run of cells that lie side by side in a tensor."""
        tensor = self.kernel.tensors[name]
        start = tensor.at(corner.y, corner.x, corner.channel)
        offsets = [pixel * tensor.layout.depth + channel * CELL for pixel, channel in sums.cells]
        for _, run in groupby(range(len(offsets)), lambda n: offsets[n] - n * CELL * CELL):
            numbers = list(run)
            yield start + offsets[numbers[0]], spots_of([sums.cells[n] for n in numbers])


class ByteSink(Sink):
    """Requantizes like `arithmetic.requantize`. Narrowing twice leaves the bytes in cell order."""

    def _finish(self, results: Sequence[Result]) -> None:
        count = len(results)
        batches = max(count // _INTERLEAVED, 1) if self.kernel.isa.keeps_order else count
        for number in range(batches):
            self._requantize(results[count * number // batches : count * (number + 1) // batches])

    def _requantize(self, results: Sequence[Result]) -> None:
        isa, weights = self.kernel.isa, self.weights

        def per_lane(table: Pointer) -> list[Value]:
            return [
                _factors(table, corner, spots)
                for corner, sums in results
                for spots in _narrowed_spots(sums)
            ]

        multipliers = per_lane(weights.multipliers)
        vectors = [vector for _, sums in results for vector in _repeated(sums, sums.vectors)]
        if vectors[0].dtype == "int32":
            vectors = isa.narrow32(vectors, weights.integer.shift)
        if weights.adds_bias_late:
            vectors = list(map(Value.add_saturating, vectors, per_lane(weights.short_bias)))
        stored = isa.narrow16(list(map(isa.scale16, vectors, multipliers)))
        for (corner, sums), one in zip(results, stored, strict=True):
            self._store(corner, sums, one.view("uint8") ^ (0x80 ^ isa.flip))

    def _store(self, corner: Point, sums: Sums, stored: Value) -> None:
        first, second = _narrowed_spots(sums)
        order = _narrowed(first, second, 8)
        lanes = {spot: lane for lane, spot in reversed(list(enumerate(order)))}
        wanted = spots_of(sums.cells)
        picks = [lanes.get(spot, n) for n, spot in enumerate(wanted)]
        if picks != sorted(picks):  # LLVM would shuffle the two halves before joining them.
            stored = stored.opaque()
        stored = shuffle([stored], picks)
        for address, run in self._runs(self.node.name, corner, sums):
            address.store(stored.part(wanted.index(run[0]), len(run)))


class FloatSink(Sink):
    """Scales the sums to floats, and passes them to the element-wise nodes that end the kernel."""

    def _finish(self, results: Sequence[Result]) -> None:
        if self.kernel.isa.keeps_order:
            # Operations on several vectors at once do not wait for each other's results.
            results = [
                (corner, Sums.joined([sums for _, sums in group]))
                for corner, group in groupby(results, lambda result: result[0])
            ]
        for corner, sums in results:
            self._scale(corner, sums)

    def _scale(self, corner: Point, sums: Sums) -> None:
        pixels = self.kernel.tensors[self.fused.result.name].layout.cell_pixels
        for start, quads in self._columns(corner, sums):
            points = cells(self.node.shape, start, CELL * len(quads), pixels)
            evaluator = self._evaluator(sums.pick(spots_of(quads, pixels)), points)
            evaluator.write(start, CELL * len(quads))

    def _columns(self, corner: Point, sums: Sums) -> Iterator[tuple[Point, list[Spot]]]:
        """Group the cells by their pixels, leaving out those beyond the tensor's channels."""
        room = self.node.shape.channels - corner.channel.bounds[1]
        existing = [cell for cell in sums.cells if cell.channel < room]
        for pixel, group in groupby(existing, lambda cell: cell.pixel):
            quads = list(group)
            yield Point(corner.channel + quads[0].channel, corner.y, corner.x + pixel), quads

    def _evaluator(self, sums: Value, points: Points) -> Evaluator:
        scales = per_channel(self.kernel, (self.node, "sums"), self.weights.integer.step, points)
        real = (sums.cast("float32") * scales).clip(self.weights.conv.low, self.weights.conv.high)
        return Evaluator(self.kernel, self.fused, {self.node.name: real})


class Mean(FloatSink):
    """Adds up the pixels in reading order, so that the convolution's result is never stored."""

    def open(self, channel: Index, count: int) -> None:
        zero = self.kernel.builder.constant(0.0, "float32", self._existing(channel, count))
        self._total(channel).store(zero)

    def close(self, channel: Index, count: int) -> None:
        total = self._total(channel).load("float32", self._existing(channel, count))
        self._total(channel).store(total / float(self.node.shape.height * self.node.shape.width))

    def _scale(self, corner: Point, sums: Sums) -> None:
        for start, quads in self._columns(corner, sums):
            total = self._total(start.channel).load("float32", CELL * len(quads))
            for pixel in range(min(CELL, self.node.shape.width - int(start.x.bounds[1]))):
                points = cells(self.node.shape, start.moved(2, start.x + pixel), total.lanes, 1)
                spots = spots_of([Spot(first + pixel, channel) for first, channel in quads], 1)
                evaluator = self._evaluator(sums.pick(spots), points)
                total += evaluator.read(self.fused.result.inputs[0], points)
            self._total(start.channel).store(total)

    def _existing(self, channel: Index, count: int) -> int:
        return min(count, round_up(self.node.shape.channels, CELL) - int(channel.bounds[1]))

    def _total(self, channel: Index) -> Pointer:
        return self.kernel.tensors[self.fused.result.name].at(Index(), Index(), channel)


def _repeated(sums: Sums, items: Sequence[T]) -> list[T]:
    """One of `items` for each vector that it takes to narrow `sums` to a full vector of bytes."""
    return (list(items) * 4)[: 4 if sums.vectors[0].dtype == "int32" else 2]


def _narrowed_spots(sums: Sums) -> list[Sequence[Spot]]:
    """The spots of the two int16 vectors that `sums` are, or will be once they are narrowed."""
    spots = _repeated(sums, sums.spots)
    return spots if len(spots) == 2 else [_narrowed(spots[at], spots[at + 1], 4) for at in (0, 2)]


def _narrowed(first: Sequence[Spot], second: Sequence[Spot], block: int) -> list[Spot]:
    """The order of lanes after narrowing two vectors: `block` lanes from each, alternately."""
    starts = range(0, len(first), block)
    return [spot for at in starts for side in (first, second) for spot in side[at : at + block]]


def _factors(table: Pointer, corner: Point, spots: Sequence[Spot]) -> Value:
    """Each spot's entry in an int16 table of [channel // 4][2][4]."""
    first = min(channel for _, channel in spots) // CELL * CELL
    count = round_up(max(channel for _, channel in spots) + 1, CELL) - first
    entries = (table + (corner.channel + first) * 4).load("int16", 2 * count)
    lanes = [
        (channel - first) // CELL * 2 * CELL + lane // CELL % 2 * CELL + channel % CELL
        for lane, (_, channel) in enumerate(spots)
    ]
    return shuffle([entries], lanes)
