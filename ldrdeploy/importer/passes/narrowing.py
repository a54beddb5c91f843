"""Moves selections of channels towards the input, so that unused channels are never computed.

This is how the border columns of a fused head are pruned, and how reordering corners costs nothing.
"""

import math
from dataclasses import replace

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.channels import Indices, join, select, selected
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.movement import reshape


def pick_from_part(draft: DraftGraph, node: Node) -> Node | None:
    """Select directly from a constant, an earlier selection, or the inputs of a concatenation.

    Given:   Concat(corners, borders, classes) -> Slice[200:202]
    Result:  classes
    """
    if (channels := selected(draft, node)) is None:
        return None
    source = draft.sources(node)[0]
    if isinstance(source.op, ops.Constant):
        return draft.add(ops.Constant(source.op.value[channels]), [], node.shape)
    if (earlier := selected(draft, source)) is not None:
        return select(draft, draft.sources(source)[0], earlier[channels])
    if source.op != ops.Concat(0):
        return None
    parts = draft.sources(source)
    starts = np.cumsum([0] + [part.shape.channels for part in parts])
    owners = np.searchsorted(starts, channels, side="right") - 1
    runs = np.split(np.arange(len(channels)), np.flatnonzero(np.diff(owners)) + 1)
    if len(runs) > len(set(owners)) or (len(runs) > 1 and not draft.is_read_once(source)):
        return None
    pieces = [(owners[run[0]], channels[run]) for run in runs]
    return join(draft, [select(draft, parts[n], wanted - starts[n]) for n, wanted in pieces])


def narrow_producer(draft: DraftGraph, node: Node) -> Node | None:
    """If a node is only read through selections, compute each selected part on its own.

    Given:   features -> Dense[8 + 192 + 2] -> Slice[0:8], Slice[200:202]
    Result:  features -> Dense[8], Dense[2]
    """
    if (channels := selected(draft, node)) is None:
        return None
    source = draft.sources(node)[0]
    readers = draft.readers(source)
    if draft.is_output(source) or any(selected(draft, reader) is None for reader in readers):
        return None
    if sum(reader.shape.channels for reader in readers) > source.shape.channels:
        return None

    operands = draft.sources(source)
    match op := source.op:
        case ops.Conv(groups=1):
            op = replace(op, weight=op.weight[channels], bias=op.bias[channels])
            operands[1:] = [select(draft, residual, channels) for residual in operands[1:]]
        case ops.Reshape() if source.shape[1:] == (1, 1):
            return _before_flattening(draft, operands[0], channels)
        case _ if _keeps_channels_apart(op):
            operands = [
                select(draft, operand, channels) if operand.shape.channels > 1 else operand
                for operand in operands
            ]
        case _:
            return None
    return draft.add(op, operands, node.shape)


def _before_flattening(draft: DraftGraph, planes: Node, wanted: Indices) -> Node | None:
    area = math.prod(planes.shape[1:])
    channels = wanted[::area] // area
    if not np.array_equal((channels[:, None] * area + np.arange(area)).ravel(), wanted):
        return None
    return reshape(draft, select(draft, planes, channels), (len(wanted), 1, 1))


def _keeps_channels_apart(op: ops.Op) -> bool:
    match op:
        case ops.Softmax() | ops.Concat():
            return op.axis != 0
        case ops.Reduce():
            return 0 not in op.axes
    return isinstance(op, ops.Unary | ops.Binary | ops.Clip | ops.Pool | ops.Resize | ops.Pad)
