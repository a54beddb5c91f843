"""Ways to hold a tile of pixels by channels in registers while terms are added to it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, cast

from ldrdeploy.kernels.integer.sums import Spot, Sums
from ldrdeploy.kernels.isa import InstructionSet
from ldrdeploy.kernels.isa.arm import I8mm
from ldrdeploy.kernels.isa.x86 import add_split_product
from ldrdeploy.kernels.layout import CELL
from ldrdeploy.kernels.tir import Pointer, Value, gather, shuffle


class Term(NamedTuple):
    """Four activations of each pixel, and the four weights of each channel that they meet."""

    words: list[Pointer]
    weights: Callable[[int, int], Value]
    """Given the first channel, counted from the tile's, and how many."""

    def pixels(self, first: int, count: int) -> Value:
        """Some pixels' words, as int32; those beyond the tile are whatever follows in memory."""
        words = self.words[first : first + count]
        words += [words[-1] + CELL * step for step in range(1, count + 1 - len(words))]
        return gather(words, "int32")


@dataclass(frozen=True)
class Tile(ABC):
    isa: InstructionSet
    pixels: int
    channels: int

    @property
    def vectors(self) -> list[tuple[int, int]]:
        """The first channel and the width of each vector of channels."""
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
    def finish(self, state: list[Value]) -> list[Sums]: ...

    @property
    def _firsts(self) -> range:
        """The first pixel of each pair."""
        return range(0, self.pixels, 2)

    @property
    def _pairs(self) -> int:
        return len(self._firsts)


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

    def finish(self, state: list[Value]) -> list[Sums]:
        totals = [list(map(self.isa.total, row)) for row in self._sums(state)]
        return [
            Sums.of_pixels([row[number] for row in totals[pixel : pixel + CELL]], pixel, channel)
            for pixel in range(0, self.pixels, CELL)
            for number, (channel, _) in enumerate(self.vectors)
        ]

    def _sums(self, state: list[Value]) -> list[list[list[Value]]]:
        registers, each = iter(state), len(state) // (self.pixels * len(self.vectors))
        return [
            [[next(registers) for _ in range(each)] for _ in self.vectors]
            for _ in range(self.pixels)
        ]


class SplitTile(PixelTile):
    """The same, for words that `SplitCells` has already taken apart."""

    @property
    def registers(self) -> int:
        return (self.pixels + 2) * len(self.vectors) + 2

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        sums = list(state)
        for term in terms:
            weights = [term.weights(*vector) for vector in self.vectors]
            for pixel, word in enumerate(term.words):
                halves = [self.isa.word(word), self.isa.word(word + 32)]
                for at, factors in enumerate(weights, pixel * len(weights)):
                    sums[at] = add_split_product(sums[at], halves, factors)
        return sums

    def cycles(self, terms: int, weights_stay: bool) -> float:
        costs = self.isa.costs
        return terms * len(self.vectors) * (self.pixels * costs.dot + costs.weight)


class PairTile(Tile):
    """Eight channels fill 16 lanes with two pixels, whose two words are broadcast together.

    activations  | p0 p1 | p0 p1 | p0 p1 | ...
    weights      | c0 c0 | c1 c1 | c2 c2 | ...
    """

    @property
    def registers(self) -> int:
        return self._pairs * self._copies + 3

    def cycles(self, terms: int, weights_stay: bool) -> float:
        costs, pairs = self.isa.costs, self._pairs
        loads = pairs * costs.pixel + (0 if weights_stay else costs.weight)
        dots = max(pairs, costs.chains / self._copies)
        return terms * (dots * costs.dot + loads) + self.cells * costs.dot

    def begin(self, bias: Pointer) -> list[Value]:
        doubled = shuffle([bias.load("int32", 8)], [lane // 2 for lane in range(16)])
        return [doubled] * self._pairs + [doubled.like(0)] * (self._pairs * (self._copies - 1))

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        sums = list(state)
        for number, term in enumerate(terms):
            weights = term.weights(0, 16)
            for at, first in enumerate(self._firsts, number % self._copies * self._pairs):
                pair = term.pixels(first, 2).view("int64").broadcast(8).view("int8")
                (sums[at],) = self.isa.dot([sums[at]], [(pair, weights)])
        return sums

    def finish(self, state: list[Value]) -> list[Sums]:
        totals = [reduce(Value.__add__, state[at :: self._pairs]) for at in range(self._pairs)]
        spots = [[Spot(first + n % 2, n // 2) for n in range(16)] for first in self._firsts]
        return [Sums(totals[at : at + 4], spots[at : at + 4]) for at in range(0, self._pairs, 4)]

    @property
    def _copies(self) -> int:
        """Few pairs get a sum each for even and for odd terms, to hide the latency."""
        return 2 if self._pairs < self.isa.costs.chains else 1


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
            words = [
                self._zip([t.pixels(p - p % CELL, CELL) for t in batch], p) for p in self._firsts
            ]
            for channel in range(0, self.channels, 2):
                quads = [t.weights(channel - channel % CELL, CELL).view("int32") for t in batch]
                factors = self._zip(quads, channel)
                for pair, activations in enumerate(words):
                    at = (pair * self.channels + channel) // 2
                    sums[at] = cast(I8mm, self.isa).matrix(sums[at], activations, factors)
        return sums

    def finish(self, state: list[Value]) -> list[Sums]:
        def cell(pixel: int, channel: int) -> Sums:
            firsts = self._firsts[pixel // 2 : pixel // 2 + 2]
            corners = [(p, c) for p in firsts for c in (channel, channel + 2)]
            return Sums(
                [state[(p // 2 * self.channels + c) // 2] for p, c in corners],
                [[Spot(p + n // 2, c + n % 2) for n in range(4)] for p, c in corners],
            )

        return [cell(p, c) for p in range(0, self.pixels, CELL) for c, _ in self.vectors]

    @staticmethod
    def _zip(terms: list[Value], first: int) -> Value:
        """Two neighbouring lanes of two terms, as two rows of eight bytes; a missing term is 0."""
        lane = first % CELL
        both = [*terms, terms[0].like(0)][:2]
        return shuffle(both, [lane, lane + 4, lane + 1, lane + 5]).view("int8")
