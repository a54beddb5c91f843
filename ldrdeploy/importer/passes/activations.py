"""Simplifies chains of element-wise operators."""

import numpy as np

from ldrdeploy.graph import Node, Shape, ops, reference
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.views import Array

_MUL = ops.Binary("mul")
_POINTS = np.concatenate([np.linspace(-8, 8, 64), [-1e4, -50, 50, 1e4]]).reshape(1, 1, -1)
_GATED: tuple[ops.Unary, ...] = (ops.Unary("silu"), ops.Unary("hard_swish"), ops.Unary("gelu"))


def as_per_channel(draft: DraftGraph, node: Node) -> tuple[str, Node, Array] | None:
    """Match an add or mul by a per-channel constant, as ("add" or "mul", source, the constant)."""
    if node.op not in (ops.Binary("add"), _MUL):
        return None
    source, other = draft.sources(node)
    if (
        isinstance(other.op, ops.Constant)
        and other.shape[1:] == (1, 1)
        and source.shape == node.shape
    ):
        kind = "mul" if node.op == _MUL else "add"
        return kind, source, np.broadcast_to(other.op.value.ravel(), node.shape.channels)
    return None


def apply_per_channel(draft: DraftGraph, op: ops.Op, source: Node, values: Array) -> Node:
    """Add or multiply by one value per channel, unless that changes nothing."""
    if np.allclose(values, op == _MUL, rtol=2e-7, atol=0):
        return source
    return draft.add(op, [source, draft.constant(values.reshape(-1, 1, 1))], source.shape)


def merge_repeated(draft: DraftGraph, node: Node) -> Node | None:
    """Merge two clips, two multiplications by constants, or two additions of constants in a row."""
    if isinstance(node.op, ops.Clip) and isinstance((first := draft.sources(node)[0]).op, ops.Clip):
        low, high = np.clip([first.op.low, first.op.high], node.op.low, node.op.high).tolist()
        return draft.add(ops.Clip(low, high), draft.sources(first), node.shape)
    outer = as_per_channel(draft, node)
    if outer and (inner := as_per_channel(draft, outer[1])) and inner[0] == outer[0]:
        values = inner[2] * outer[2] if node.op == _MUL else inner[2] + outer[2]
        return apply_per_channel(draft, node.op, inner[1], values)
    return None


def recognise_gated(draft: DraftGraph, node: Node) -> Node | None:
    """Recognise SiLU, hard-swish and GELU. Exporters write them in many ways, so values decide.

    Given:   x * gate(x), such as x * Clip(x + 3, 0, 6)
    Result:  hard_swish(x) * 6
    """
    if node.op != _MUL:
        return None
    left, right = draft.sources(node)
    for source, gate in ((left, right), (right, left)):
        with np.errstate(all="ignore"):
            if (gate_values := _tabulate(draft, gate, source)) is None:
                continue
            factor = gate_values[0, 0, -1:]
            for op in _GATED:
                expected = reference.compute(op, [_POINTS], Shape(*_POINTS.shape)) * factor
                if np.allclose(_POINTS * gate_values, expected, rtol=1e-6, atol=1e-6):
                    return apply_per_channel(
                        draft, _MUL, draft.add(op, [source], node.shape), factor
                    )
    return None


def _tabulate(draft: DraftGraph, node: Node, source: Node, depth: int = 5) -> Array | None:
    """Evaluate `node` with `source` set to `_POINTS`, if a short element-wise chain joins them."""
    if node.name == source.name:
        return _POINTS
    if isinstance(node.op, ops.Constant) and node.shape == (1, 1, 1):
        return node.op.value
    if not depth or not isinstance(node.op, ops.Unary | ops.Clip | ops.Binary):
        return None
    tables = [_tabulate(draft, operand, source, depth - 1) for operand in draft.sources(node)]
    known = [table for table in tables if table is not None]
    if len(known) < len(tables):
        return None
    return reference.compute(node.op, known, Shape(*_POINTS.shape))
