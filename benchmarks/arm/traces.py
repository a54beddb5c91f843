"""Runs a model under QEMU, and returns the instructions that it executed, in order."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from benchmarks.arm import tools
from ldrdeploy.codegen.library import toolchain

Block = tuple[str, ...]
"""Lines of assembly that run one after another, up to and including a branch."""

_BRANCH = re.compile(r"(b|bl|blr|br|ret|cbn?z|tbn?z)\b")
_SOURCES = Path(__file__).parent


@dataclass(frozen=True, eq=False)
class Trace:
    blocks: Sequence[Block]
    order: NDArray[np.intp]
    """The index in `blocks` of each block that ran, in the order in which they ran."""

    @cached_property
    def runs(self) -> NDArray[np.intp]:
        """How often each block ran."""
        return np.bincount(self.order, minlength=len(self.blocks))

    @property
    def instructions(self) -> int:
        return int(self.total(len))

    def total(self, cost: Callable[[Block], ArrayLike]) -> NDArray[np.float64]:
        """The sum of `cost` over every run of every block."""
        return self.runs @ np.array([cost(block) for block in self.blocks], np.float64)

    def windows(self, count: int, length: int) -> Iterator[Block]:
        """At most `count` evenly spaced stretches of `length` consecutive instructions."""
        ends = np.cumsum(np.array([len(block) for block in self.blocks])[self.order])
        length = min(length, ends[-1])
        count = min(count, ends[-1] // length)
        for number in range(count):
            start = (2 * number + 1) * ends[-1] // (2 * count) - length // 2
            first, last = np.searchsorted(ends, [start, start + length - 1], side="right")
            lines = [line for index in self.order[first : last + 1] for line in self.blocks[index]]
            skipped = start - (ends[last] - len(lines))
            yield tuple(lines[skipped : skipped + length])


class Recorder:
    """Builds the driver and the QEMU plugin in `folder`, and keeps its recordings there."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        flags = "-O2", "-w", "-fno-sanitize=all"
        driver = _SOURCES / "driver.c", "-o", folder / "driver"
        toolchain.zig("cc", *flags, "-target", "aarch64-linux-gnu.2.34", *driver)
        plugin = _SOURCES / "recorder.c", "-o", folder / "recorder.so"
        toolchain.zig("cc", *flags, "-shared", "-fPIC", *plugin)

    def record(self, cpu: str, *arguments: Path) -> tuple[list[Trace], str]:
        """Run driver.c on QEMU's `cpu`. Return its recordings, and what it printed."""
        flags = "-L", tools.SYSTEM, "-cpu", cpu, "-plugin", "./recorder.so"
        printed = tools.run(
            "qemu-execve-aarch64", *flags, "./driver", *arguments, folder=self._folder
        )
        order = np.fromfile(self._folder / "order.bin", np.int32)
        codes = (self._folder / "pieces.txt").read_text(encoding="ascii").splitlines()
        pieces = _disassemble({number: codes[number] for number in np.unique(order[order >= 0])})
        recordings = np.split(order, np.flatnonzero(order < 0) + 1)[:-1]
        return [join_pieces(pieces, recording[:-1]) for recording in recordings], printed


def join_pieces(pieces: Mapping[int, Block], order: NDArray[np.integer]) -> Trace:
    """QEMU cuts a long block into pieces, of which only the last ends in a branch."""
    ends_block = np.zeros(max(pieces) + 1, bool)
    ends_block[list(pieces)] = [bool(_BRANCH.match(piece[-1])) for piece in pieces.values()]
    bounds = np.concatenate([[0], np.flatnonzero(ends_block[order[:-1]]) + 1, [len(order)]])
    _, examples, indices = np.unique(order[bounds[:-1]], return_index=True, return_inverse=True)
    blocks = [
        tuple(line for piece in order[bounds[place] : bounds[place + 1]] for line in pieces[piece])
        for place in examples
    ]
    return Trace(blocks, indices)


def _disassemble(codes: Mapping[int, str]) -> dict[int, Block]:
    """`codes` holds lines of pieces.txt by their numbers."""
    words = sorted({word for line in codes.values() for word in line.split()})
    source = "".join("{} {} {} {}\n".format(*int(word).to_bytes(4, "little")) for word in words)
    listing = tools.run("llvm-mc", "--disassemble", "-triple=aarch64", "-mattr=+all", text=source)
    lines = (" ".join(line.partition("//")[0].split()) for line in listing.splitlines())
    text = dict(zip(words, (line for line in lines if line[:1].isalpha()), strict=True))
    return {number: tuple(text[word] for word in line.split()) for number, line in codes.items()}
