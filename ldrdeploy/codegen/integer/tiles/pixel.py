"""The tile that every instruction set has."""

from collections.abc import Sequence

from ldrdeploy.codegen.integer.sums import Sums
from ldrdeploy.codegen.integer.tiles.contract import Term, Tile
from ldrdeploy.codegen.isa.x86 import SPLIT_BYTES, add_split_product
from ldrdeploy.codegen.layout import CELL
from ldrdeploy.codegen.tir import Pointer, Value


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
                halves = [self.isa.word(word), self.isa.word(word + SPLIT_BYTES)]
                for at, factors in enumerate(weights, pixel * len(weights)):
                    sums[at] = add_split_product(sums[at], halves, factors)
        return sums

    def cycles(self, terms: int, weights_stay: bool) -> float:
        costs = self.isa.costs
        return terms * len(self.vectors) * (self.pixels * costs.dot + costs.weight)
