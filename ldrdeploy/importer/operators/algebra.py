"""Arithmetic on views, with numpy's broadcasting.

Operations with a constant are normalised to an add or a mul with the constant second, the form that
can be folded into a convolution. The only constant that comes first is the 1 of a reciprocal.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any, cast

import numpy as np

from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.operators.layout import expanded, reshaped
from ldrdeploy.importer.views import Array, Layout, Value, View, arrange


def mapped(op: ops.Unary | ops.Clip, view: View) -> View:
    layout = view.layout()
    source = view.as_node(layout)
    return view.like(view.draft.add(op, [source], source.shape), layout, view.shape)


def unary(kind: ops.UnaryKind, view: View) -> View:
    return mapped(ops.Unary(kind), view)


def clip(view: View, low: float = -math.inf, high: float = math.inf) -> View:
    return mapped(ops.Clip(low, high), view)


def binary(kind: ops.BinaryKind, left: Value | float, right: Value | float) -> View:
    if not isinstance(left, View) and isinstance(right, View):
        if kind == "sub":
            return add(mul(right, -1), left)
        if kind != "div":
            return binary(kind, right, left)
        return mul(_combine("div", [np.ones(()), right]), left)
    if isinstance(left, View) and not isinstance(right, View):
        return _with_constant(kind, left, np.asarray(right, np.float32))
    return _combine(kind, [v if isinstance(v, View) else np.asarray(v) for v in (left, right)])


add, sub, mul, div = (partial(binary, kind) for kind in ("add", "sub", "mul", "div"))


def reduce(kind: str, view: View, axes: Sequence[int]) -> View:
    """Reduce over `axes`, which are kept with length 1."""
    axes = [axis % view.ndim for axis in axes if view.shape[axis] > 1]
    if not axes:
        return view
    layout = view.layout()
    if any(0 < len(set(group) & set(axes)) < len(group) for group in layout):
        kept = [axis for group in layout for axis in group if axis not in axes]
        layout = [kept, [], sorted(axes)]
    slots = tuple(slot for slot, group in enumerate(layout) if set(group) & set(axes))
    source = view.as_node(layout)
    op = ops.Reduce(cast(Any, kind), cast(Any, slots))
    node = view.draft.add(op, [source], _shrunk(source.shape, slots))
    return view.like(node, layout, _shrunk(view.shape, axes))


def _shrunk(shape: Sequence[int], axes: Sequence[int]) -> list[int]:
    return [1 if axis in axes else length for axis, length in enumerate(shape)]


def _with_constant(kind: ops.BinaryKind, view: View, constant: Array) -> View:
    if kind == "sub":
        return add(view, -constant)
    if kind == "div":
        return mul(view, 1 / constant)
    shape, value = np.broadcast_shapes(view.shape, constant.shape), float(constant.flat[0])
    if (constant == value).all():
        if (kind, value) in (("add", 0), ("mul", 1)):
            return expanded(view, shape)
        if kind in ("min", "max"):
            return expanded(clip(view, high=value) if kind == "min" else clip(view, value), shape)
    return _combine(kind, [view, constant])


def _combine(kind: ops.BinaryKind, operands: Sequence[Value]) -> View:
    shape = np.broadcast_shapes(*(operand.shape for operand in operands))
    views = [operand for operand in operands if isinstance(operand, View)]
    largest = max(views, key=lambda view: math.prod(view.node.shape))
    layout = expanded(largest, shape).layout()
    sources = [_operand(largest, operand, shape, layout) for operand in operands]
    node_shape = np.broadcast_shapes(*(source.shape for source in sources))
    return largest.like(largest.draft.add(ops.Binary(kind), sources, node_shape), layout, shape)


def _operand(partner: View, value: Value, shape: tuple[int, ...], layout: Layout) -> Node:
    """`value` in `layout`, with length 1 wherever the canonical graph can broadcast it."""
    repeated = np.broadcast_to(value.table if isinstance(value, View) else value, shape)
    index = [slice(None)] * len(shape)
    for group in layout:
        if not any(repeated.strides[axis] for axis in group):
            for axis in group:
                index[axis] = slice(1)
    if not isinstance(value, View):
        return partner.draft.constant(arrange(repeated[tuple(index)], layout))
    ranked = reshaped(value, (1,) * (len(shape) - value.ndim) + value.shape)
    return ranked.moved(lambda table: np.broadcast_to(table, shape)[tuple(index)]).as_node(layout)
