"""Concatenation and padding."""

from typing import Any, cast

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import ops
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.operators.layout import sliced
from ldrdeploy.importer.views import View, arrange, lengths


def _concat(call: Call) -> View:
    parts = [part for part in call.operands if 0 not in part.shape]
    views = [part for part in parts if isinstance(part, View)]
    guide = max(views, key=lambda view: view.table.size)
    if len(parts) == 1:
        return guide
    axis = call.attribute("axis") % guide.ndim
    layout = guide.layout(alone=[axis])
    shape = list(guide.shape)
    shape[axis] = sum(part.shape[axis] for part in parts)

    sources = []
    for part in parts:
        if isinstance(part, View):
            sources.append(part.as_node(layout))
        else:
            values = arrange(part, layout).astype(np.float32)
            sources.append(guide.draft.add(ops.Constant(values), [], values.shape))
    op = ops.Concat(cast(Any, layout.index([axis])))
    return guide.like(guide.draft.add(op, sources, lengths(shape, layout)), layout, shape)


def _pad(call: Call) -> View:
    view, amounts = call.data, call.setting("pads", 1)
    mode, value = call.attribute("mode", "constant"), np.asarray(call.setting("value", 2, 0)).item()
    if mode not in ("constant", "edge", "reflect"):
        raise ModelError(f"its mode is {mode!r}; constant, edge and reflect can be compiled.")
    axes = [axis % view.ndim for axis in call.setting("axes", 3, range(view.ndim))]
    widths = np.zeros((view.ndim, 2), int)
    widths[axes] = np.reshape(amounts, (2, -1)).T

    if (widths < 0).any():
        crops = (-widths).clip(0).tolist()
        view = sliced(view, {a: slice(start, -end or None) for a, (start, end) in enumerate(crops)})
    widths = widths.clip(0)
    padded = np.flatnonzero(widths.any(axis=1)).tolist()
    while pair := padded[-2:]:
        del padded[-2:]
        layout = view.spatial_layout(pair)
        (top, bottom), (left, right) = (
            widths[group[0]].tolist() if set(group) & set(pair) else (0, 0) for group in layout[1:]
        )
        shape = [n + int(widths[a].sum()) * (a in pair) for a, n in enumerate(view.shape)]
        op = ops.Pad((top, left, bottom, right), mode, float(value))
        node = view.draft.add(op, [view.as_node(layout)], lengths(shape, layout))
        view = view.like(node, layout, shape)
    return view


OPERATORS: dict[str, Translation] = {"Concat": _concat, "Pad": _pad}
