"""LDRNets of any width with seeded random weights, for timings and tests.

Each layer is scaled on a probe image, as batch norm would scale it, so that activations stay in a
trained network's range and the outputs follow the input.

    python -m benchmarks.models 1.4 ldrnet140.onnx
"""

import sys
from collections.abc import Sequence

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from calibration.mobilenet import STAGES, rounded
from ldrdeploy.graph import Shape, ops, reference

_CORNERS = np.array([0.2, 0.2, 0.2, 0.8, 0.8, 0.8, 0.8, 0.2])
_PROBE_SIDE = 96


def ldrnet(
    width: float = 0.35,
    size: int | tuple[int, int] = 224,
    *,
    points: int = 100,
    classes: Sequence[int] = (2,),
    fused: bool = False,
    stages: Sequence[tuple[int, int, int, int]] = STAGES,
    features: int = 1280,
    seed: int = 0,
) -> onnx.ModelProto:
    """An NCHW model of RGB / 255 at `size` (width, height), with `fused` or separate heads.

    With 4 `points` it has no border head. Fewer `stages` and `features` make a tiny model.
    """
    network = _Network(seed)
    tensor = network.conv("image", rounded(32 * width), kernel=3, stride=2)
    for expansion, channels, repeats, stride in stages:
        for step in [stride] + [1] * (repeats - 1):
            tensor = network.block(tensor, expansion, rounded(channels * width), step)
    tensor = network.conv(tensor, rounded(features * max(1, width)))
    outputs = network.heads(tensor, points, classes, fused)

    columns, rows = (size, size) if isinstance(size, int) else size
    image = helper.make_tensor_value_info("image", TensorProto.FLOAT, [1, 3, rows, columns])
    graph = helper.make_graph(network.nodes, "ldrnet", [image], outputs, network.weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


class _Network:
    """ONNX nodes, and the value that each takes on the probe image."""

    def __init__(self, seed: int) -> None:
        self.random = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        patches = self.random.random((3, 6, 6)).repeat(16, axis=1).repeat(16, axis=2)
        grain = self.random.random((3, _PROBE_SIDE, _PROBE_SIDE))
        self.probe = {"image": (0.7 * patches + 0.3 * grain).astype(np.float32)}

    def block(self, source: str, expansion: int, channels: int, stride: int) -> str:
        inputs = len(self.probe[source])
        tensor = self.conv(source, inputs * expansion) if expansion > 1 else source
        tensor = self.conv(tensor, inputs * expansion, kernel=3, stride=stride, depthwise=True)
        tensor = self.conv(tensor, channels, linear=True)
        if stride > 1 or inputs != channels:
            return tensor
        total = self._node("Add", [source, tensor])
        self.probe[total] = self.probe[source] + self.probe[tensor]
        return total

    def conv(
        self,
        source: str,
        channels: int,
        *,
        kernel: int = 1,
        stride: int = 1,
        depthwise: bool = False,
        linear: bool = False,
    ) -> str:
        value, groups, pad = self.probe[source], channels if depthwise else 1, kernel // 2
        weight = self.random.normal(size=(channels, len(value) // groups, kernel, kernel))
        conv = ops.Conv(
            weight.astype(np.float32),
            np.zeros(channels, np.float32),
            (stride, stride),
            (pad, pad, pad, pad),
            groups=groups,
        )
        side = -(-value.shape[1] // stride)
        sums = reference.compute(conv, [value], Shape(channels, side, side))
        spread = sums.std(axis=(1, 2))
        gain = self.random.uniform(0.6, 1.2, channels) / np.maximum(spread, spread.mean())
        centre = 0 if linear else self.random.uniform(0.5, 1.5, channels)
        bias = centre - gain * sums.mean(axis=(1, 2))

        operands = [source, self._weight(weight * gain[:, None, None, None]), self._weight(bias)]
        tensor = self._node("Conv", operands, strides=conv.strides, pads=conv.pads, group=groups)
        value = (sums * gain[:, None, None] + bias[:, None, None]).astype(np.float32)
        if not linear:
            tensor = self._node("Clip", [tensor, self._weight(0.0), self._weight(6.0)])
        self.probe[tensor] = value if linear else value.clip(0, 6)
        return tensor

    def heads(
        self, source: str, points: int, classes: Sequence[int], fused: bool
    ) -> list[onnx.ValueInfoProto]:
        """Dense layers on the pooled features; a head's last column is its bias."""
        pooled = self._node("Flatten", [self._node("GlobalAveragePool", [source])])
        typical = self.probe[source].mean(axis=(1, 2))

        def head(values: NDArray[np.floating], spread: float) -> NDArray[np.floating]:
            weight = self.random.normal(
                0, spread / len(typical) ** 0.5, (len(values), len(typical))
            )
            return np.column_stack([weight, values - weight @ typical])

        heads = {"corners": head(_CORNERS, 0.05)}
        if points > 4:
            heads["borders"] = _divide_edges(heads["corners"], points)
        for number, count in enumerate(classes):
            heads[f"class{number}"] = head(np.linspace(-3, 3, count + 1)[1:], 1.0)
        if fused:
            heads = {"output": np.concatenate(list(heads.values()))}
        for name, rows in heads.items():
            operands = [pooled, self._weight(rows[:, :-1]), self._weight(rows[:, -1])]
            self.nodes.append(helper.make_node("Gemm", operands, [name], transB=1))
        return [
            helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, len(rows)])
            for name, rows in heads.items()
        ]

    def _node(self, op_type: str, inputs: list[str], **attributes: object) -> str:
        name = f"{op_type}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _weight(self, values: NDArray[np.floating] | float) -> str:
        name = f"weight_{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.asarray(values, np.float32), name))
        return name


def _divide_edges(corner_rows: NDArray[np.floating], points: int) -> NDArray[np.floating]:
    """The rows that give equally spaced points on each edge, as training leaves them."""
    corners = corner_rows.reshape(4, 2, -1)
    edges = np.linspace(corners, np.roll(corners, -1, axis=0), points // 4 + 1, axis=1)
    return edges[:, 1:-1].reshape(2 * (points - 4), -1)


if __name__ == "__main__":
    onnx.save(ldrnet(float(sys.argv[1])), sys.argv[2])
