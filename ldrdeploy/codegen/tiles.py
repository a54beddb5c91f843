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

    @staticmethod
    def joined(parts: Sequence["Sums"]) -> "Sums":
        vectors = [vector for part in parts for vector in part.vectors]
        return Sums(vectors, [spots for part in parts for spots in part.spots])

    @cached_property
    def cells(self) -> list[Spot]:
        """The first spot of each cell, in stored order."""
        return sorted({Spot(p - p % CELL, c - c % CELL) for p, c in self._lanes})

    def pick(self, spots: Sequence[Spot]) -> Value:
        """The sums at `spots`. The last pixel stands in for any that lie beyond it."""
        last, size = max(pixel for pixel, _ in self._lanes), self.vectors[0].lanes
        lanes = [self._lanes[Spot(min(p, last), c)] for p, c in spots]
        used = sorted({lane // size for lane in lanes})
        lanes = [used.index(lane // size) * size + lane % size for lane in lanes]
        return shuffle([self.vectors[number] for number in used], lanes)

    @cached_property
    def _lanes(self) -> dict[Spot, int]:
        return {spot: lane for lane, spot in enumerate(spot for row in self.spots for spot in row)}


def spots_of(cells: Sequence[Spot], pixels: int = CELL) -> list[Spot]:
    """Every spot in these cells, in the order in which they are stored."""
    return [Spot(p + i, c + j) for p, c in cells for i in range(pixels) for j in range(CELL)]


Start = Callable[[int, int, int], Value]
"""Gives the first value of a sum, from a first channel, a number of channels and of repeats."""


class Term(NamedTuple):
    """Four activations of each pixel, and the four weights of each channel that they meet."""

    words: list[Pointer]
    weights: Callable[[int, int], Value]
    """Loads weights, given a first channel (counted from the tile's) and a number of channels."""
    paired_weights: Callable[[int], Value]
    """Loads the weights of this term and the next for one channel, and then for the next one."""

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
    group: int = 0
    """How many terms' products may be added in 16 bits. With 0, none are."""
    doubles_weights: ClassVar[bool] = False
    """Whether the tile needs each channel's weights twice in a row."""
    pairs_terms: ClassVar[bool] = False
    """Whether the tile multiplies two terms at once, and so needs `Term.paired_weights`."""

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
    def cycles(self, terms: int, unrolled: bool) -> float:
        """Estimate the cycles. `unrolled` means that the terms are not added in a loop."""

    @abstractmethod
    def begin(self, start: Start) -> list[Value]: ...

    @abstractmethod
    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]: ...

    @abstractmethod
    def finish(self, state: list[Value]) -> list[Sums]: ...

    def _keeps_weights(self, terms: int, unrolled: bool) -> bool:
        """Whether the weights stay in registers from one tile to the next."""
        return unrolled and self.registers + (terms + 1) * len(self.vectors) <= self.isa.registers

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
        return self.isa.registers_needed(self.pixels, len(self.vectors), self.group)

    def cycles(self, terms: int, unrolled: bool) -> float:
        costs, vectors = self.isa.costs, len(self.vectors)
        loads = self.pixels * costs.pixel
        loads += 0 if self._keeps_weights(terms, unrolled) else vectors * costs.weight
        return terms * (max(self.pixels * vectors, costs.chains) * costs.dot + loads)

    def begin(self, start: Start) -> list[Value]:
        return [start(at, count, 1) for _ in range(self.pixels) for at, count in self.vectors]

    def add(self, state: list[Value], terms: Sequence[Term]) -> list[Value]:
        isa, sums, size = self.isa, list(state), self.group or 1
        for first in range(0, len(terms), size):
            group = terms[first : first + size]
            weights = [[term.weights(*vector) for term in group] for vector in self.vectors]
            for pixel in range(self.pixels):
                words = [isa.word(term.words[pixel]) for term in group]
                for at, factors in enumerate(weights, pixel * len(weights)):
                    pairs = [(a.part(0, w.lanes), w) for a, w in zip(words, factors, strict=True)]
                    sums[at] = isa.add_products(sums[at], pairs, short=self.group > 0)
        return sums

    def finish(self, state: list[Value]) -> list[Sums]:
        vectors = self.vectors
        return [
            Sums.of_pixels(state[number :: len(vectors)][pixel : pixel + CELL], pixel, channel)
            for pixel in range(0, self.pixels, CELL)
            for number, (channel, _) in enumerate(vectors)
        ]
