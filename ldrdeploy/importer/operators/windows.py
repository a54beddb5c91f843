"""What convolutions and pooling share, in one dimension or two."""

from collections.abc import Callable, Sequence

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import Node
from ldrdeploy.importer.operators.call import Call
from ldrdeploy.importer.views import Array, View

PLANES = [[0, 1], [2], [3]]


def windowed(translate: Callable[[Call, Node], View]) -> Callable[[Call], View]:
    """Wrap `translate` so that it gets a (channels, height, width) node. A 1-D input is one row."""

    def on_planes(call: Call) -> View:
        view = call.data
        if view.ndim not in (3, 4) or view.shape[0] != 1:
            raise ModelError(f"its input is {list(view.shape)}, and not one 1-D or 2-D image.")
        if view.ndim == 4:
            return translate(call, view.as_node(PLANES))
        row = translate(call, view.as_node([[0, 1], [], [2]]))
        return row.moved(lambda table: table[:, :, 0])

    return on_planes


def padding_of(call: Call, source: Node, reach: Array) -> tuple[Array, Array]:
    """The padding, as (top, left) and (bottom, right)."""
    if (automatic := call.attribute("auto_pad", "")).startswith("SAME"):
        size, strides = np.array(source.shape[1:]), pair(call, "strides", 1)
        total = ((-(-size // strides) - 1) * strides + reach - size).clip(0)
        before = (total + (automatic == "SAME_LOWER")) // 2
        return before, total - before
    before, after = np.reshape(call.attribute("pads", [0, 0]), (2, -1))
    return np.array([0, *before][-2:]), np.array([0, *after][-2:])


def pair(call: Call, name: str, default: int) -> Array:
    return np.array([default, default, *call.attribute(name, [])][-2:])


def whole(values: Sequence[int] | Array) -> tuple[int, int]:
    return int(values[0]), int(values[1])


def as_image(call: Call, node: Node) -> View:
    return call.data.like(node, PLANES, (1, *node.shape))
