"""Chains of element-wise steps."""

import numpy as np

from ldrdeploy.graph import Node, Shape, ops, reference
from ldrdeploy.importer.draft import Draft
from ldrdeploy.importer.views import Array

_MUL = ops.Binary("mul")
_POINTS = np.concatenate([np.linspace(-8, 8, 64), [-1e4, -50, 50, 1e4]]).reshape(1, 1, -1)
_GATED: tuple[ops.Unary, ...] = (ops.Unary("silu"), ops.Unary("hard_swish"), ops.Unary("gelu"))


def constant_step(draft: Draft, node: Node) -> tuple[str, Node, Array] | None:
    """("add" or "mul", source, one value per channel), if `node` is such a step."""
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


def apply_step(draft: Draft, op: ops.Op, source: Node, values: Array) -> Node:
    """Add or multiply by one value per channel, unless that changes nothing."""
    if np.allclose(values, op == _MUL, rtol=2e-7, atol=0):
        return source
    return draft.add(op, [source, draft.constant(values.reshape(-1, 1, 1))], source.shape)


def merge_steps(draft: Draft, node: Node) -> Node | None:
    """Two clips, two constant factors or two constant terms in a row become one."""
    if isinstance(node.op, ops.Clip) and isinstance((first := draft.sources(node)[0]).op, ops.Clip):
        low, high = np.clip([first.op.low, first.op.high], node.op.low, node.op.high).tolist()
        return draft.add(ops.Clip(low, high), draft.sources(first), node.shape)
    outer = constant_step(draft, node)
    if outer and (inner := constant_step(draft, outer[1])) and inner[0] == outer[0]:
        values = inner[2] * outer[2] if node.op == _MUL else inner[2] + outer[2]
        return apply_step(draft, node.op, inner[1], values)
    return None


def recognise_gated(draft: Draft, node: Node) -> Node | None:
    """SiLU, hard-swish and GELU have many spellings, so they are told by their values.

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
                    return apply_step(draft, _MUL, draft.add(op, [source], node.shape), factor)
    return None


def _tabulate(draft: Draft, node: Node, source: Node, depth: int = 5) -> Array | None:
    """`node` where `source` is `_POINTS`, if it is a short chain of steps from there."""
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
