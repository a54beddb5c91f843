"""Reading any list of addresses as a few vector loads and one shuffle."""

from collections import defaultdict
from collections.abc import Sequence

from ldrdeploy.codegen.tir.index import Index, Pointer
from ldrdeploy.codegen.tir.value import Value, item_bytes, shuffle

_LONGEST_RUN = 256
OVERREACH = _LONGEST_RUN
"""How many bytes beyond the last address a gather may read, unless it is `exact`."""
_WIDEST_GAP = 16


def gather(addresses: Sequence[Pointer], dtype: str, exact: bool = False) -> Value:
    """One lane from each address. Those a short, fixed distance apart share a load."""
    size = item_bytes(dtype)
    families = defaultdict(set)
    for address in addresses:
        offset = address.offset
        families[offset.terms, offset.constant % size].add(offset.constant)

    origin = addresses[0] + addresses[0].offset * -1
    loads: list[Value] = []
    lane_of = {}
    for (terms, _), constants in families.items():
        for run in _runs(sorted(constants), size):
            before = sum(load.lanes for load in loads)
            lane_of.update({(terms, at): before + (at - run[0]) // size for at in run})
            lanes = (run[-1] - run[0]) // size + 1
            lanes = lanes if exact else 1 << (lanes - 1).bit_length()
            loads.append((origin + Index(run[0], terms)).load(dtype, lanes))
    return shuffle(loads, [lane_of[at.offset.terms, at.offset.constant] for at in addresses])


def _runs(constants: list[int], size: int) -> list[list[int]]:
    runs = [[constants[0]]]
    for constant in constants[1:]:
        first, last = runs[-1][0], runs[-1][-1]
        if constant - last > _WIDEST_GAP * size or constant - first >= _LONGEST_RUN:
            runs.append([])
        runs[-1].append(constant)
    return runs
