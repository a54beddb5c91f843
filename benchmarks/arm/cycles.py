"""Three models of the cycles that arm64 code takes. None of them has caches or mispredictions.

`issue_slots` suits the in-order Cortex-A53 and A55. llvm-mca does not: it never pairs a 64-bit load
with arithmetic, and so gives 244 cycles to a loop of XNNPACK's that is written to take 64.
`repeated_blocks` and `windows_in_order` are two ways to use llvm-mca on out-of-order cores.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from benchmarks.arm import tools
from benchmarks.arm.traces import Block, Trace

_REPEATS = 20
_WINDOWS, _WINDOW_LENGTH = 150, 3000
_CALL = re.compile(r"^blr? .*")
_SYSTEM = re.compile(r"^(svc|mrs|msr|dc|dmb|bti|paciasp|autiasp|cas|swp|ldadd).*")


class _Kind(Enum):
    VECTOR = auto()
    SCALAR = auto()
    INSERT = auto()
    """Moves a general register into the upper half of a vector."""
    VECTOR_LOAD = auto()
    """Loads at most 64 bits into a vector."""
    MEMORY = auto()
    """Loads a general register, stores at most 64 bits, or prefetches."""
    WIDE_MEMORY = auto()
    """Loads or stores more than 64 bits."""


_A53_PAIRS = [
    {_Kind.VECTOR, _Kind.MEMORY},
    {_Kind.VECTOR, _Kind.SCALAR},
    {_Kind.SCALAR},
    {_Kind.SCALAR, _Kind.MEMORY},
    {_Kind.SCALAR, _Kind.VECTOR_LOAD},
    {_Kind.INSERT, _Kind.VECTOR_LOAD},
    {_Kind.INSERT, _Kind.SCALAR},
    {_Kind.INSERT, _Kind.MEMORY},
]
PAIRS = {
    "cortex-a53": _A53_PAIRS,
    "cortex-a55": [*_A53_PAIRS, {_Kind.VECTOR, _Kind.VECTOR_LOAD}, {_Kind.VECTOR, _Kind.INSERT}],
}
"""The kinds of neighbouring instructions that each in-order core issues in one cycle."""


def issue_slots(block: Block, core: str) -> float:
    """The cycles that `core` needs to issue `block`, if no instruction waits for a result."""
    total, unpaired = 0.0, None
    for line in block:
        kind, cycles = _classify(line)
        if unpaired and {unpaired, kind} in PAIRS[core]:
            unpaired = None
        else:
            total, unpaired = total + cycles, kind
    return total


def _classify(line: str) -> tuple[_Kind, float]:
    """An instruction's kind, and the cycles that it takes to issue."""
    if line.startswith("prfm"):
        return _Kind.MEMORY, 1
    if not line.startswith(("ld", "st")):
        if ".d[1], x" in line:
            return _Kind.INSERT, 1
        return _Kind.VECTOR if re.search(r" [vqdshb]\d", line) else _Kind.SCALAR, 1
    is_store, words = line.startswith("st"), _words_moved(line)
    if words > 1:
        # These cores load 64 bits a cycle, and store 128.
        return _Kind.WIDE_MEMORY, words / 2 if is_store else words
    return _Kind.MEMORY if is_store or re.match(r"\w+ [xw]", line) else _Kind.VECTOR_LOAD, 1


def _words_moved(line: str) -> float:
    """How many 64-bit words a load or a store moves."""
    name, operands = line.split(" ", 1)
    if not operands.startswith("{"):
        return {"q": 2, "w": 0.5, "s": 0.5}.get(operands[0], 1) * (2 if name[2] == "p" else 1)
    if name.endswith("r") or "}[" in operands:  # It replicates one element, or moves one lane.
        return 1
    return len(re.findall(r"v\d", operands)) + len(re.findall(r"\.(16b|8h|4s|2d)", operands))


def repeated_blocks(blocks: Sequence[Block], core: str) -> NDArray[np.float64]:
    """llvm-mca's cycles for one run of each block, when that block is repeated on its own."""
    return _llvm_mca(blocks, f"-mcpu={core}", f"-iterations={_REPEATS}") / _REPEATS


def windows_in_order(trace: Trace, core: str, dispatch_width: int) -> float:
    """llvm-mca's cycles for a whole trace, from samples of it in the order in which they ran.

    Unlike `repeated_blocks`, this lets a short loop overlap with the code before and after it.
    """
    windows = list(trace.windows(_WINDOWS, _WINDOW_LENGTH))
    cycles = _llvm_mca(windows, f"-mcpu={core}", "-iterations=1", f"-dispatch={dispatch_width}")
    return float(cycles.sum() / sum(map(len, windows)) * trace.instructions)


def _llvm_mca(regions: Sequence[Block], *flags: str) -> NDArray[np.float64]:
    """Calls become branches, since llvm-mca would charge each 100 cycles for the code it calls."""
    source = []
    for region in regions:
        lines = (_SYSTEM.sub("nop", _CALL.sub("b .", line)) for line in region)
        source += ["# LLVM-MCA-BEGIN", *lines, "# LLVM-MCA-END"]
    target = "-mtriple=aarch64", "-mattr=+dotprod,+i8mm"
    brief = "-instruction-info=0", "-resource-pressure=0"
    report = tools.run("llvm-mca", *target, *brief, *flags, text="\n".join(source) + "\n")
    return np.array(re.findall(r"Total Cycles: +(\d+)", report), np.float64)
