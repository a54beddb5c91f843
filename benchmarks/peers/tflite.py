"""A float graph as a .tflite file, written through LiteRT's schema. Tensors are NHWC."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from numpy.typing import ArrayLike

from ldrdeploy.graph import Graph, Node, Shape, ops

_AXES = (3, 1, 2)
"""Where channels, height and width lie."""
_TO_PLANES, _TO_PIXELS = (0, 3, 1, 2), (0, 2, 3, 1)
_FUSED = {(-math.inf, math.inf): "NONE", (0, math.inf): "RELU", (0, 6): "RELU6"}
_RENAMED = {"sigmoid": "LOGISTIC", "min": "MINIMUM", "max": "MAXIMUM"}
_REDUCTIONS = {"mean": "MEAN", "max": "REDUCE_MAX", "min": "REDUCE_MIN"}


def write(graph: Graph) -> bytes:
    writer = _Writer(graph)
    tensors = {graph.input.name: writer.tensor(_nhwc(graph.input.shape))}
    for node in graph.nodes[1:]:
        tensors[node.name] = writer.node(node, [tensors[name] for name in node.inputs])
    outputs = [tensors[name] for name in graph.outputs.values()]
    body = schema.SubGraphT(writer.tensors, [0], outputs, writer.needed_operators(outputs))
    codes = [schema.OperatorCodeT(min(code, 127), builtinCode=code) for code in writer.codes]
    model = schema.ModelT(3, codes, [body], buffers=writer.buffers)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph, self.buffers = graph, [schema.BufferT()]
        self.tensors: list[schema.TensorT] = []
        self.operators: list[schema.OperatorT] = []
        self.codes: list[int] = []
        self.transposes: dict[int, tuple[int, Sequence[int]]] = {}

    def node(self, node: Node, inputs: list[int]) -> int:
        shape = _nhwc(node.shape)
        match op := node.op:
            case ops.Constant():
                return self.constant(op.value.reshape(1, *node.shape).transpose(_TO_PIXELS))
            case ops.Conv():
                return self._conv(node, op, inputs)
            case ops.MatMul():
                factors = [self._transpose(factor, _TO_PLANES) for factor in inputs]
                options = schema.BatchMatMulOptionsT(*op.transposed)
                planes = self.emit("BATCH_MATMUL", factors, [1, *node.shape], options)
                return self._transpose(planes, _TO_PIXELS)
            case ops.Pool() if (padding := self._padding(node, op.kernel)) is not None:
                name = "MAX_POOL_2D" if op.kind == "max" else "AVERAGE_POOL_2D"
                options = schema.Pool2DOptionsT(padding, *op.strides[::-1], *op.kernel[::-1])
                return self.emit(name, inputs, shape, options)
            case ops.Reduce(kind="sum"):  # An INT8 SUM is given its input's scale, and saturates.
                mean = self.node(replace(node, op=replace(op, kind="mean")), inputs)
                count = math.prod(self.graph[node.inputs[0]].shape) / math.prod(shape)
                return self.emit("MUL", [mean, self.constant([count])], shape, schema.MulOptionsT())
            case ops.Reduce():
                operands = [*inputs, self.constant([_AXES[axis] for axis in op.axes])]
                return self.emit(_REDUCTIONS[op.kind], operands, shape, schema.ReducerOptionsT(1))
            case ops.Resize():
                linear = op.mode == "linear"
                kind = (
                    schema.ResizeBilinearOptionsT
                    if linear
                    else schema.ResizeNearestNeighborOptionsT
                )
                options = kind(op.coordinates == "align_corners", op.coordinates == "half_pixel")
                name = "RESIZE_BILINEAR" if linear else "RESIZE_NEAREST_NEIGHBOR"
                return self.emit(name, [*inputs, self.constant(shape[1:3])], shape, options)
            case ops.DepthToSpace():
                options = schema.DepthToSpaceOptionsT(op.block)
                return self.emit("DEPTH_TO_SPACE", inputs, shape, options)
            case ops.Unary(kind="silu"):
                gate = self.emit("LOGISTIC", inputs, shape)
                return self.emit("MUL", [*inputs, gate], shape, schema.MulOptionsT())
            case ops.Binary(kind="add" | "sub" | "mul" | "div"):
                options = getattr(schema, f"{op.kind.title()}OptionsT")()
                return self.emit(op.kind.upper(), inputs, shape, options)
            case ops.Unary() | ops.Binary() if op.kind != "erf":
                return self.emit(_RENAMED.get(op.kind, op.kind.upper()), inputs, shape)
            case ops.Clip():
                return self._clip(inputs[0], op.low, op.high)
            case ops.Softmax():
                order = [0, 1, 2, 3]
                order[3], order[_AXES[op.axis]] = _AXES[op.axis], 3
                last = self._transpose(inputs[0], order)
                result = self.emit(
                    "SOFTMAX", [last], self.tensors[last].shape, schema.SoftmaxOptionsT(1)
                )
                return self._transpose(result, order)
            case ops.Concat():
                options = schema.ConcatenationOptionsT(_AXES[op.axis])
                return self.emit("CONCATENATION", inputs, shape, options)
            case ops.Transpose():
                order = [0] * 4
                for axis, source in enumerate(op.order):
                    order[_AXES[axis]] = _AXES[source]
                return self._transpose(inputs[0], order)
            case ops.Reshape() if node.shape.channels == self.graph[node.inputs[0]].shape.channels:
                return self.emit("RESHAPE", [*inputs, self.constant(shape)], shape)
            case ops.Reshape():
                planes = [1, *node.shape]
                operands = [self._transpose(inputs[0], _TO_PLANES), self.constant(planes)]
                return self._transpose(self.emit("RESHAPE", operands, planes), _TO_PIXELS)
        raise NotImplementedError(f"this benchmark cannot write {op} for LiteRT")

    def _conv(self, node: Node, conv: ops.Conv, inputs: list[int]) -> int:
        (source, *residual), shape = inputs, _nhwc(node.shape)
        span = np.multiply(conv.dilations, np.subtract(conv.kernel, 1)) + 1
        if (padding := self._padding(node, span)) is None:
            amounts = np.array([(0, 0), conv.pads[::2], conv.pads[1::2], (0, 0)])
            padded = amounts.sum(1) + self.tensors[source].shape
            source = self.emit("PAD", [source, self.constant(amounts)], padded)
            padding = schema.Padding.VALID
        fused = _FUSED.get((conv.low, conv.high))
        activation = getattr(schema.ActivationFunctionType, fused or "NONE")
        if conv.depthwise:
            name, weight = "DEPTHWISE_CONV_2D", conv.weight.transpose(1, 2, 3, 0)
            options = schema.DepthwiseConv2DOptionsT(depthMultiplier=1)
        else:
            name, weight = "CONV_2D", conv.weight.transpose(_TO_PIXELS)
            options = schema.Conv2DOptionsT()
        options.padding, options.fusedActivationFunction = padding, 0 if residual else activation
        options.strideH, options.strideW = conv.strides
        options.dilationHFactor, options.dilationWFactor = conv.dilations
        operands = [source, self.constant(weight), self.constant(conv.bias)]
        result = self.emit(name, operands, shape, options)
        if residual:
            result = self.emit("ADD", [result, *residual], shape, schema.AddOptionsT(activation))
        return result if fused else self._clip(result, conv.low, conv.high)

    def _padding(self, node: Node, span: Sequence[int]) -> int | None:
        """LiteRT's name for the node's pads, if it has one."""
        lengths, strides = np.array(self.graph[node.inputs[0]].shape[1:]), node.op.strides
        total = ((-(-lengths // strides) - 1) * strides + span - lengths).clip(0)
        same = (*total // 2, *(total - total // 2))
        return {same: schema.Padding.SAME, (0, 0, 0, 0): schema.Padding.VALID}.get(node.op.pads)

    def _clip(self, source: int, low: float, high: float) -> int:
        for name, bound in (("MAXIMUM", low), ("MINIMUM", high)):
            if math.isfinite(bound):
                operands = [source, self.constant([float(bound)])]
                source = self.emit(name, operands, self.tensors[source].shape)
        return source

    def _transpose(self, source: int, order: Sequence[int]) -> int:
        """One transpose of another is merged with it, as TensorFlow's converter does."""
        source, earlier = self.transposes.get(source, (source, range(4)))
        order = np.take(earlier, order).tolist()
        if order == sorted(order):
            return source
        shape = np.take(self.tensors[source].shape, order)
        result = self.emit("TRANSPOSE", [source, self.constant(order)], shape)
        self.transposes[result] = source, order
        return result

    def needed_operators(self, outputs: list[int]) -> list[schema.OperatorT]:
        """Less the transposes that were merged into later ones."""
        needed, kept = set(outputs), []
        for operator in reversed(self.operators):
            if needed.intersection(operator.outputs):
                needed.update(operator.inputs)
                kept.append(operator)
        return kept[::-1]

    def emit(self, name: str, inputs: list[int], shape: ArrayLike, options: Any = None) -> int:
        if (code := getattr(schema.BuiltinOperator, name)) not in self.codes:
            self.codes.append(code)
        kind = getattr(schema.BuiltinOptions, type(options).__name__[:-1]) if options else 0
        result, index = self.tensor(shape), self.codes.index(code)
        self.operators.append(schema.OperatorT(index, inputs, [result], kind, options))
        return result

    def constant(self, values: ArrayLike) -> int:
        whole = np.asarray(values).dtype.kind == "i"
        array = np.ascontiguousarray(values, np.int32 if whole else np.float32)
        self.buffers.append(schema.BufferT(array.reshape(-1).view(np.uint8)))
        kind = schema.TensorType.INT32 if whole else schema.TensorType.FLOAT32
        return self.tensor(array.shape, kind, len(self.buffers) - 1)

    def tensor(
        self, shape: ArrayLike, kind: int = schema.TensorType.FLOAT32, buffer: int = 0
    ) -> int:
        number = len(self.tensors)
        self.tensors.append(schema.TensorT(np.array(shape, np.int32), kind, buffer, f"t{number}"))
        return number


def _nhwc(shape: Shape) -> list[int]:
    return [1, shape.height, shape.width, shape.channels]
