"""Tiles: blocks of pixels by channels whose sums stay in registers while terms are added."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from ldrdeploy.codegen.layout import CELL
from ldrdeploy.codegen.tir import Pointer, Value, gather, shuffle

if TYPE_CHECKING:
    from ldrdeploy.codegen.isa import InstructionSet


class Spot(NamedTuple):
    """A pixel and a channel, counted from the corner of a tile."""

    pixel: int
    channel: int


@dataclass(frozen=True)
class Sums:
    """Up to four int32 vectors that are requantized together, with the spot of each lane.

    If they have fewer pixels than a cell, the rest of the cell is filled with junk.
    """

    vectors: Sequence[Value]
    spots: Sequence[Sequence[Spot]]

    @staticmethod
    def of_pixels(vectors: Sequence[Value], pixel: int = 0, channel: int = 0) -> "Sums":
        """Sums that have one vector of channels for each pixel of a cell."""
        channels = range(channel, channel + vectors[0].lanes)
        pixels = range(pixel, pixel + len(vectors))
        return Sums(vectors, [[Spot(p, c) for c in channels] for p in pixels])

    @cached_property
    def cells(self) -> list[Spot]:
        """The first spot of each cell, in stored order."""
        return sorted({Spot(p - p % CELL, c - c % CELL) for p, c in self._lanes})

    def pick(self, spots: Sequence[Spot]) -> Value:
        """The sums at `spots`. The last pixel stands in for any that lie beyond it."""
        last = max(pixel for pixel, _ in self._lanes)
        return shuffle(self.vectors, [self._lanes[Spot(min(p, last), c)] for p, c in spots])

    @cached_property
    def _lanes(self) -> dict[Spot, int]:
        return {spot: lane for lane, spot in enumerate(spot for row in self.spots for spot in row)}


def spots_of(cells: Sequence[Spot], pixels: int = CELL) -> list[Spot]:
    """Every spot in these cells, in the order in which they are stored."""
    return [Spot(p + i, c + j) for p, c in cells for i in range(pixels) for j in range(CELL)]


class Term(NamedTuple):
    """Four activations of each pixel, and the four weights of each channel that they meet."""

    words: list[Pointer]
    weights: Callable[[int, int], Value]
    """Loads weights, given a first channel (counted from the tile's) and a number of channels."""

    def pixels(self, first: int, count: int) -> Value:
        """The words of `count` pixels as int32.

        Pixels beyond the tile read what follows in memory.
        """
        words = self.words[first : first + count]
        words += [words[-1] + CELL * extra for extra in range(1, count + 1 - len(words))]
        return gather(words, "int32")


@dataclass(frozen=True)
class Tile(ABC):
    isa: "InstructionSet"
    pixels: int
    channels: int
    doubles_weights: ClassVar[bool] = False
    """Whether the tile needs each channel's weights twice in a row."""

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
        """Estimate the cycles. `weights_stay` means that the weights are already in registers."""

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
