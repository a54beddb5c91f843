"""Finds the cheapest operators that rearrange a node's values in a given way.

The rearrangement is given as a table of positions: for each element of the result, the flat index
of the element of the node that it takes. views.py builds these tables.
"""

import math
from functools import cache
from typing import Any, cast

import numpy as np

from ldrdeploy.graph import Node, Shape, ops, reference, sampling
from ldrdeploy.importer.channels import Indices, even_step, select
from ldrdeploy.importer.draft import DraftGraph

_MAX_SELECTION_WEIGHTS = 2**22
_NEAREST = [
    ops.Resize("nearest", coordinates, rounding)
    for coordinates in ("asymmetric", "half_pixel", "align_corners")
    for rounding in ("floor", "round_prefer_ceil", "round_prefer_floor", "ceil")
]


def move(draft: DraftGraph, node: Node, table: Indices) -> Node | None:
    """A node equal to `node.ravel()[table]`, for a three-axis table; None if none is found."""
    if table.size == math.prod(node.shape) and _counts_up(table):
        return reshape(draft, node, table.shape)
    return (
        _axis_by_axis(draft, node, table)
        or _depth_to_space(draft, node, table)
        or _by_digits(draft, node, table)
        or _from_some_channels(draft, node, table)
    )


def reshape(draft: DraftGraph, node: Node, shape: tuple[int, ...]) -> Node:
    return node if node.shape == shape else draft.add(ops.Reshape(), [node], shape)


def positions(shape: tuple[int, ...]) -> Indices:
    """The table of positions that leaves a tensor unchanged."""
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def _counts_up(table: Indices) -> bool:
    flat = table.ravel()
    return bool((flat[1:] > flat[:-1]).all())


def _axis_by_axis(draft: DraftGraph, node: Node, table: Indices) -> Node | None:
    """Try slices, repeats and a transpose, where each axis of the table follows one node axis."""
    picks = [np.array([start]) for start in np.unravel_index(table[0, 0, 0], node.shape)]
    walked: dict[int, int] = {}
    for axis, line in enumerate((table[:, 0, 0], table[0, :, 0], table[0, 0, :])):
        for source_axis, steps in enumerate(np.unravel_index(line, node.shape)):
            if np.ptp(steps):
                walked[axis], picks[source_axis] = source_axis, steps
    if len(set(walked.values())) < len(walked):
        return None
    for axis in sorted({0, 1, 2} - set(walked), key=lambda axis: axis in walked.values()):
        free = {0, 1, 2} - set(walked.values())
        walked[axis] = axis if axis in free else min(free)
        picks[walked[axis]] = picks[walked[axis]][:1].repeat(table.shape[axis])
    order = (walked[0], walked[1], walked[2])
    if tuple(len(picks[axis]) for axis in order) != table.shape:
        return None
    if not np.array_equal(np.ravel_multi_index(np.ix_(*picks), node.shape).transpose(order), table):
        return None
    if not even_step(picks[0]) and len(picks[0]) * node.shape.channels > _MAX_SELECTION_WEIGHTS:
        return None
    node = _pick_positions(draft, select(draft, node, picks[0]), picks[1], picks[2])
    return _transpose(draft, node, order)


def _pick_positions(draft: DraftGraph, node: Node, rows: Indices, columns: Indices) -> Node:
    shape = (node.shape.channels, len(rows), len(columns))
    row_step, column_step = even_step(rows), even_step(columns)
    if row_step and column_step:
        crop = ops.Slice((0, int(rows[0]), int(columns[0])), (1, row_step, column_step))
        return node if node.shape == shape else draft.add(crop, [node], shape)
    for resize in _NEAREST:
        if all(
            np.array_equal(sampling.nearest_indices(resize, length, len(picks)), picks)
            for length, picks in zip(node.shape[1:], (rows, columns), strict=True)
        ):
            return draft.add(resize, [node], shape)
    uneven = columns if row_step else rows
    runs = np.split(uneven, np.flatnonzero(np.diff(uneven) != 1) + 1)

    @cache  # Tiling repeats the same runs many times.
    def part(first: int, count: int) -> Node:
        run = first + np.arange(count)
        return _pick_positions(draft, node, *((rows, run) if row_step else (run, columns)))

    parts = [part(int(run[0]), len(run)) for run in runs]
    return draft.add(ops.Concat(2 if row_step else 1), parts, shape)


def _transpose(draft: DraftGraph, node: Node, order: tuple[int, int, int]) -> Node:
    shape = tuple(node.shape[axis] for axis in order)
    long_axes = [axis for axis in order if node.shape[axis] > 1]
    if long_axes == sorted(long_axes):
        return reshape(draft, node, shape)
    return draft.add(ops.Transpose(cast(Any, order)), [node], shape)


def _depth_to_space(draft: DraftGraph, node: Node, table: Indices) -> Node | None:
    _, height, width = node.shape
    block = table.shape[1] // height
    if block < 2 or table.shape[1:] != (height * block, width * block):
        return None
    op = ops.DepthToSpace(block)
    channels = table[:, :block, :block].transpose(1, 2, 0).ravel() // (height * width)
    moved = reference.compute(op, [positions(node.shape)[channels]], Shape(*table.shape))
    if not np.array_equal(moved, table):
        return None
    return draft.add(op, [select(draft, node, channels)], table.shape)


def _from_some_channels(draft: DraftGraph, node: Node, table: Indices) -> Node | None:
    """Try selecting the channels that the table uses before rearranging them.

    The layer that computes them can then be narrowed, as when one layer makes both queries and
    keys.
    """
    area = node.shape.height * node.shape.width
    channels = np.unique(table // area)
    if len(channels) == node.shape.channels or table.size != len(channels) * area:
        return None
    if not even_step(channels) and len(channels) * node.shape.channels > _MAX_SELECTION_WEIGHTS:
        return None
    renumbered = np.searchsorted(channels, table // area) * area + table % area
    return move(draft, select(draft, node, channels), renumbered)


def _by_digits(draft: DraftGraph, node: Node, table: Indices) -> Node | None:
    """Try a transpose of any rank, written as three-axis transposes that each move one axis last.

    The table's indices are read as mixed-radix numbers, in which each digit stands for one axis.
    """
    digits, rest = [], table.ravel()
    while len(rest) > 1:
        steps = np.diff(rest)
        length = int(np.argmax(steps != steps[0])) + 1 if np.ptp(steps) else len(rest)
        if steps[0] < 1 or len(rest) % length:
            return None
        digits.append((int(steps[0]), length))
        rest = rest[::length]
    wanted, current = digits[::-1], sorted(digits, reverse=True)
    lengths, order = tuple(n for _, n in current), [current.index(digit) for digit in wanted]
    if table.size != math.prod(node.shape) or len(set(order)) < len(order):
        return None
    if not np.array_equal(positions(lengths).transpose(order).ravel(), table.ravel()):
        return None
    # Leading digits that are already in order need no transpose. They reach the front as the others
    # are moved to the end.
    in_order = next((n for n in range(1, len(order)) if order[n] < order[n - 1]), len(order))
    for digit in wanted[in_order:]:
        before = math.prod(length for _, length in current[: current.index(digit)])
        shape = (before, digit[1], table.size // before // digit[1])
        node = _transpose(draft, reshape(draft, node, shape), (0, 2, 1))
        current.append(current.pop(current.index(digit)))
    return reshape(draft, node, table.shape)
