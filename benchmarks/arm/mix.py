"""Sorts arm64 instructions by what they are for."""

import re

from benchmarks.arm.traces import Block

_PATTERNS = {
    "multiply": r"((s|u|us|su)(dot|mmla)|[su]m(ull|lal|lsl)2?|f?ml[as]|f?mul|fmadd) [vs]",
    "widening add": r"([su](adalp|addlp|add[lw]2?|sub[lw]2?)|addp) ",
    "dup, zip, mov": r"(dup|zip|uzp|trn|ext|tb[lx]|ins|f?mov|[su]shll|rev)\w* (v|.*, v)",
    "narrow": r"(sqr?dm\w+|\w*(xtu?n|shru?n)2?|[su]rsh[rl]) ",
    "spill": r"(ld|st).*\[(sp|x29)\b",
    "load, store": r"ld|st",
    "other": r"",
}
"""An instruction belongs to the first kind that it matches. Narrowing is requantization, and a
spill is a load or a store of the stack."""

KINDS = tuple(_PATTERNS)


def count_kinds(block: Block) -> list[int]:
    """How many instructions of each of `KINDS` the block has."""
    kinds = [next(kind for kind in KINDS if re.match(_PATTERNS[kind], line)) for line in block]
    return [kinds.count(kind) for kind in KINDS]
