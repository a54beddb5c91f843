"""MaxPool and AveragePool."""

from functools import partial
from typing import Literal

import numpy as np

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import Node, ops
from ldrdeploy.importer.operators.call import Call, Translation
from ldrdeploy.importer.operators.windows import as_image, padding_of, pair, whole, windowed
from ldrdeploy.importer.views import View


def _pool(kind: Literal["max", "mean"], call: Call, source: Node) -> View:
    draft = call.data.draft
    kernel, strides = pair(call, "kernel_shape", 1), pair(call, "strides", 1)
    if (pair(call, "dilations", 1) > 1).any():
        raise ModelError("dilated pooling cannot be compiled.")
    before, after = padding_of(call, source, kernel)
    image_end = source.shape[1:] + before
    if call.attribute("count_include_pad") and (before + after).any():
        padding = ops.Pad((*whole(before), *whole(after)))
        size = source.shape[1:] + before + after
        source = draft.add(padding, [source], (source.shape.channels, *size))
        before = after = np.zeros(2, int)
    room = source.shape[1:] + before + after - kernel
    size = room // strides + 1
    if call.attribute("ceil_mode"):
        # One more window, if it starts inside the image.
        size += (room % strides > 0) & (size * strides < image_end)
        after = after + ((size - 1) * strides - room).clip(0)
    op: ops.Op = ops.Pool(kind, whole(kernel), whole(strides), (*whole(before), *whole(after)))
    if whole(kernel) == source.shape[1:] and not (before + after).any():
        op = ops.Reduce(kind, (1, 2))
    return as_image(call, draft.add(op, [source], (source.shape.channels, *size)))


OPERATORS: dict[str, Translation] = {
    "AveragePool": windowed(partial(_pool, "mean")),
    "MaxPool": windowed(partial(_pool, "max")),
}
