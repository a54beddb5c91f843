"""Reading and writing stored tensors as real numbers."""

from collections.abc import Hashable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.floats.maths import ROUNDER
from ldrdeploy.codegen.floats.points import Points
from ldrdeploy.codegen.kernel import Kernel
from ldrdeploy.codegen.tir import Value, gather
from ldrdeploy.graph import Node


def per_channel(kernel: Kernel, key: Hashable, values: NDArray[Any], points: Points) -> Value:
    """Each point's entry in a table with one for each channel."""
    table = kernel.table(key, lambda: values)
    addresses = [table + point.channel * values.itemsize for point in points]
    return gather(addresses, values.dtype.name)


def load(kernel: Kernel, name: str, points: Points) -> Value:
    """The values as they are stored."""
    tensor = kernel.tensors[name]
    row = cache(tensor.row)
    column, channel = cache(tensor.layout.column), cache(tensor.layout.channel)
    addresses = [row(point.y) + column(point.x) + channel(point.channel) for point in points]
    return gather(addresses, kernel.isa.stored if kernel.graph[name].quantization else "float32")


def dequantize(kernel: Kernel, node: Node, stored: Value, points: Points) -> Value:
    form = node.quantization
    if form is None:
        return stored
    zeros = form.zero_point.astype(np.float32) - kernel.isa.flip
    steps = stored.cast("int32").cast("float32") - per_channel(kernel, (node, "0"), zeros, points)
    return steps * per_channel(kernel, (node, "scale"), form.scale.astype(np.float32), points)


def quantize(kernel: Kernel, node: Node, real: Value, points: Points) -> Value:
    form = node.quantization
    if form is None:
        return real

    def table(name: str, values: NDArray[Any]) -> Value:
        return per_channel(kernel, (node, name), values, points)

    lowest = -form.zero_point.astype(np.float32)
    steps = real * table("1 / scale", np.float32(1) / form.scale.astype(np.float32))
    steps = steps.maximum(table("lowest", lowest)).minimum(table("highest", lowest + 255))
    low_bytes = (steps + ROUNDER).view("uint32").cast("uint8")
    return low_bytes + table("stored 0", form.zero_point.astype(np.uint8) ^ kernel.isa.flip)
