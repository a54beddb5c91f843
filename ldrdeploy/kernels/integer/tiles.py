"""Three ways to hold a tile of pixels by channels in registers while terms are added to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, cast

from ldrdeploy.kernels.isa import InstructionSet
from ldrdeploy.kernels.isa.arm import I8mm
from ldrdeploy.kernels.layout import CELL
from ldrdeploy.kernels.tir import Pointer, Value, gather, shuffle


class Term(NamedTuple):
    """Four activations of each pixel, and the four weights of each channel that they meet."""

    words: list[Pointer]
    weights: Callable[[int, int], Value]
    """Given the first channel, counted from the tile's, and how many."""

    def cell(self, first: int) -> Value:
        """The words of four pixels, as int32; those beyond the tile are whatever follows."""
        words = self.words[first : first + CELL]
        words += [words[-1] + CELL * step for step in range(1, CELL + 1 - len(words))]
        return gather(words, "int32")


@dataclass(frozen=True)
class Tile(ABC):
    isa: InstructionSet
    pixels: int
    channels: int

    @property
    def vectors(self) -> list[tuple[int, int]]:
        """The first channel and the width of each vector that `finish` gives for a pixel."""
        lanes = self.isa.lanes
        return [(at, min(lanes, self.channels - at)) for at in range(0, self.channels, lanes)]

    @property
    def cells(self) -> int:
        return -(-self.pixels // CELL)

    @property
    def quads(self) -> int:
        return self.channels // CELL

    @property
    @abstractmethod
    def registers(self) -> int: ...

    @abstractmethod
    def cycles(self, terms: int, weights_stay: bool) -> float:
        """An estimate; with `weights_stay` they are in registers already."""

    @abstractmethod
    def begin(self, bias: Pointer) -> list[Value]: ...

    @abstractmethod
    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]: ...

    @abstractmethod
    def finish(self, state: list[Value]) -> list[list[Value]]:
        """The sums, by vector and then by pixel."""


class PixelTile(Tile):
    """A register holds one pixel's channels, and the pixel's word is broadcast."""

    @property
    def registers(self) -> int:
        return self.isa.registers_needed(self.pixels, len(self.vectors))

    def cycles(self, terms: int, weights_stay: bool) -> float:
        costs, vectors = self.isa.costs, len(self.vectors)
        loads = self.pixels * costs.pixel + (0 if weights_stay else vectors * costs.weight)
        return terms * (max(self.pixels * vectors, costs.chains) * costs.dot + loads)

    def begin(self, bias: Pointer) -> list[Value]:
        starts = [self.isa.begin((bias + 4 * at).load("int32", n)) for at, n in self.vectors]
        return [register for _ in range(self.pixels) for start in starts for register in start]

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        isa, sums = self.isa, self._sums(state)
        for first in range(0, len(terms), isa.products_at_once):
            batch = terms[first : first + isa.products_at_once]
            weights = [[term.weights(*vector) for term in batch] for vector in self.vectors]
            for pixel, row in enumerate(sums):
                words = [isa.word(term.words[pixel]) for term in batch]
                for number, factors in enumerate(weights):
                    parts = [word.part(0, factors[0].lanes) for word in words]
                    row[number] = isa.dot(row[number], list(zip(parts, factors, strict=True)))
        return [register for row in sums for running in row for register in running]

    def finish(self, state: list[Value]) -> list[list[Value]]:
        return [
            list(map(self.isa.total, column)) for column in zip(*self._sums(state), strict=True)
        ]

    def _sums(self, state: list[Value]) -> list[list[list[Value]]]:
        registers, each = iter(state), len(state) // (self.pixels * len(self.vectors))
        return [
            [[next(registers) for _ in range(each)] for _ in self.vectors]
            for _ in range(self.pixels)
        ]


class CellTile(Tile):
    """A 16-lane register holds four pixels by four channels, so that few channels fill it too."""

    @property
    def registers(self) -> int:
        return self.cells * self.quads + self.quads + 2

    def cycles(self, terms: int, weights_stay: bool) -> float:
        costs, sums = self.isa.costs, self.cells * self.quads
        loads = 2 * self.cells * costs.pixel + (0 if weights_stay else self.quads * costs.weight)
        return terms * (max(sums, costs.chains) * costs.dot + loads) + 2 * sums * costs.dot

    def begin(self, bias: Pointer) -> list[Value]:
        quads = [(bias + 16 * quad).load("int32", CELL).tiled(16) for quad in range(self.quads)]
        return quads * self.cells

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        sums = list(state)
        for term in terms:
            weights = [term.weights(CELL * quad, CELL).tiled(64) for quad in range(self.quads)]
            for cell in range(self.cells):
                words = shuffle([term.cell(CELL * cell)], sorted(CELL * [0, 1, 2, 3])).view("int8")
                for at, factors in enumerate(weights, cell * self.quads):
                    (sums[at],) = self.isa.dot([sums[at]], [(words, factors)])
        return sums

    def finish(self, state: list[Value]) -> list[list[Value]]:
        def of(pixel: int, first: int, count: int) -> Value:
            at = pixel // CELL * self.quads + first // CELL
            lanes = [c // CELL * 16 + pixel % CELL * CELL + c % CELL for c in range(count)]
            return shuffle(state[at : at + count // CELL], lanes)

        return [[of(pixel, *vector) for pixel in range(self.pixels)] for vector in self.vectors]


class MatrixTile(Tile):
    """A register holds two pixels by two channels, and takes two terms at a time."""

    @property
    def registers(self) -> int:
        return self._pairs * (2 * self.quads + 1) + 6

    def cycles(self, terms: int, weights_stay: bool) -> float:
        costs, sums = self.isa.costs, 2 * self._pairs * self.quads
        fetching = 2 * self.quads * costs.weight + self.pixels * 2 * costs.pixel
        zipping = self._pairs + 2 * self.quads
        return -(-terms // 2) * (max(sums, costs.chains) * costs.dot + fetching + zipping) + sums

    def begin(self, bias: Pointer) -> list[Value]:
        pairs = [(bias + 4 * at).load("int32", 2).tiled(4) for at in range(0, self.channels, 2)]
        return pairs * self._pairs

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        sums = list(state)
        for first in range(0, len(terms), 2):
            batch = terms[first : first + 2]
            words = [self._zip([t.cell(p - p % CELL) for t in batch], p) for p in self._firsts]
            for channel in range(0, self.channels, 2):
                quads = [t.weights(channel - channel % CELL, CELL).view("int32") for t in batch]
                factors = self._zip(quads, channel)
                for pair, activations in enumerate(words):
                    at = (pair * self.channels + channel) // 2
                    sums[at] = cast(I8mm, self.isa).matrix(sums[at], activations, factors)
        return sums

    def finish(self, state: list[Value]) -> list[list[Value]]:
        def of(pixel: int, channel: int) -> Value:
            at, lane = (pixel // 2 * self.channels + channel) // 2, pixel % 2 * 2
            return shuffle(state[at : at + 2], [lane, lane + 1, lane + 4, lane + 5])

        return [[of(pixel, first) for pixel in range(self.pixels)] for first, _ in self.vectors]

    @property
    def _firsts(self) -> range:
        return range(0, self.pixels, 2)

    @property
    def _pairs(self) -> int:
        return len(self._firsts)

    @staticmethod
    def _zip(terms: list[Value], first: int) -> Value:
        """Two neighbouring lanes of two terms, as two rows of eight bytes; a missing term is 0."""
        lane = first % CELL
        both = [*terms, terms[0].like(0)][:2]
        return shuffle(both, [lane, lane + 4, lane + 1, lane + 5]).view("int8")
