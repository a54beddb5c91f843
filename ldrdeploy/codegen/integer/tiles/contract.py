"""What every kind of tile offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ldrdeploy.codegen.integer.sums import Sums
from ldrdeploy.codegen.isa import InstructionSet
from ldrdeploy.codegen.layout import CELL
from ldrdeploy.codegen.tir import Pointer, Value, gather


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
