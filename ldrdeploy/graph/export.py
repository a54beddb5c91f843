"""Exports a graph as standard ONNX: in float, or with QuantizeLinear/DequantizeLinear pairs.

Three rules keep a quantized model correct under ONNX Runtime's default optimisations:

1. Per-channel activation scales are written as explicit arithmetic around a per-tensor
   QuantizeLinear. ONNX Runtime would fuse per-channel pairs into integer operators that take only
   one scale, and then fail.
2. Weights are uint8 with a zero point of 128. On x86 without VNNI, ONNX Runtime adds pairs of
   uint8 x int8 products in 16 bits, which saturate. Its uint8 x uint8 kernels are exact.
3. Only integer convolutions read a DequantizeLinear. If a float convolution stood between such a
   pair, ONNX Runtime would quantize its weights to int8 without being asked.
"""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, NDArray
from onnx import TensorProto, helper, numpy_helper

from ldrdeploy.graph import ops
from ldrdeploy.graph.reference import public_shape
from ldrdeploy.graph.structure import Graph, Node, Quantization

if TYPE_CHECKING:
    import onnxruntime

    from ldrdeploy.core.outputs import Provenance

INPUT_NAME = "image"
_OPSET = 17
_IR_VERSION = 8


def to_onnx(graph: Graph) -> onnx.ModelProto:
    """A model that takes uint8 [N, H, W, 3], and returns [N, 8] and [N, n], or [N, H, W].

    Inside the model, each node's dequantized [N, C, H, W] tensor is named by `tensor_name`.
    """
    writer = _Writer(graph)
    writer.write_input(graph.input)
    for node in graph.nodes[1:]:
        writer.write(node)
    results = [writer.write_output(public) for public in graph.outputs]
    _, height, width = graph.input.shape
    image = helper.make_tensor_value_info(INPUT_NAME, TensorProto.UINT8, ["N", height, width, 3])
    return helper.make_model(
        helper.make_graph(writer.nodes, "localizer", [image], results, writer.initializers),
        opset_imports=[helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="ldrdeploy",
    )


def tensor_name(node_name: str) -> str:
    """The name of a node's dequantized tensor in the exported model."""
    return f"{node_name}/real"


def open_session(
    model: onnx.ModelProto, *, threads: int = 1, optimize: bool = True
) -> "onnxruntime.InferenceSession":
    """An ONNX Runtime session on the CPU that logs nothing. 0 threads means one per core."""
    from ldrdeploy.graph.runtime import onnxruntime

    # If the application imported ONNX Runtime first, this is the only way left to keep the user's
    # model out of its telemetry.
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4  # Fatal errors only. Other errors are raised as exceptions.
    options.intra_op_num_threads = threads
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )


class OnnxRunner:
    """Runs a model from `to_onnx` on this host."""

    provenance: "Provenance" = "host"
    engine = "ONNX Runtime"
    reentrant = True

    def __init__(self, model: onnx.ModelProto) -> None:
        self._names = [output.name for output in model.graph.output]
        self._session = open_session(model)

    def __call__(self, rgb: NDArray[np.uint8]) -> dict[str, NDArray[np.float32]]:
        batches = self._session.run(self._names, {INPUT_NAME: self._batch(rgb)})
        return {name: batch[0] for name, batch in zip(self._names, batches, strict=True)}

    def _batch(self, rgb: NDArray[np.uint8]) -> NDArray[Any]:
        return rgb[None]


class FloatRunner(OnnxRunner):
    def __init__(self, graph: Graph) -> None:
        super().__init__(to_onnx(graph))


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []
        self._scope = graph.input.name

    def write_input(self, node: Node) -> None:
        assert isinstance(node.op, ops.Input)
        planes = self._emit("Transpose", [INPUT_NAME], perm=[0, 3, 1, 2])
        if node.quantization:
            self._dequantize(self._rename(f"{node.name}/stored"), node.quantization)
        else:
            pixels = self._emit("Cast", [planes], to=TensorProto.FLOAT)
            if any(node.op.mean):
                self._emit("Sub", [pixels, self._channels(node.op.mean)])
        self._rename(tensor_name(node.name))

    def write(self, node: Node) -> None:
        self._scope = node.name
        result = self._compute(node, [tensor_name(name) for name in node.inputs])
        if node.quantization:
            self._quantize(result, node.quantization)
            self._dequantize(self._rename(f"{node.name}/stored"), node.quantization)
        self._rename(tensor_name(node.name))

    def write_output(self, public: str) -> onnx.ValueInfoProto:
        self._scope = public
        shape = public_shape(self.graph, public)
        self._emit("Reshape", [tensor_name(self.graph.outputs[public]), self._ints([-1, *shape])])
        return helper.make_tensor_value_info(self._rename(public), TensorProto.FLOAT, ["N", *shape])

    def _compute(self, node: Node, inputs: list[str]) -> str:
        match op := node.op:
            case ops.Constant():
                value = op.value.reshape(1, *node.shape).astype(np.float32)
                return self._emit("Constant", [], value=numpy_helper.from_array(value))
            case ops.Conv():
                return self._conv(node, op, inputs)
            case ops.MatMul():
                factors = [
                    self._emit("Transpose", [name], perm=[0, 1, 3, 2]) if flip else name
                    for name, flip in zip(inputs, op.transposed, strict=True)
                ]
                return self._emit("MatMul", factors)
            case ops.Pool():
                kind = "MaxPool" if op.kind == "max" else "AveragePool"
                return self._emit(
                    kind, inputs, kernel_shape=op.kernel, strides=op.strides, pads=op.pads
                )
            case ops.Reduce(kind="mean", axes=(1, 2)):
                return self._emit("GlobalAveragePool", inputs)
            case ops.Reduce(kind="sum"):
                return self._emit("ReduceSum", [*inputs, self._ints(np.add(op.axes, 1))])
            case ops.Reduce():
                axes = [axis + 1 for axis in op.axes]
                return self._emit(f"Reduce{op.kind.title()}", inputs, axes=axes)
            case ops.Resize():
                return self._resize(node, op, inputs[0])
            case ops.DepthToSpace():
                return self._emit("DepthToSpace", inputs, blocksize=op.block, mode="DCR")
            case ops.Unary(kind="silu"):
                return self._emit("Mul", [*inputs, self._emit("Sigmoid", inputs)])
            case ops.Unary(kind="gelu"):
                return self._gelu(inputs[0])
            case ops.Unary() | ops.Binary():
                return self._emit(op.kind.title().replace("_", ""), inputs)
            case ops.Clip():
                return self._clip(inputs[0], op.low, op.high)
            case ops.Softmax():
                return self._emit("Softmax", inputs, axis=op.axis + 1)
            case ops.Concat():
                return self._emit("Concat", self._batched(node, inputs), axis=op.axis + 1)
            case ops.Slice():
                ends = np.add(op.starts, np.multiply(op.steps, node.shape))
                bounds: list[ArrayLike] = [op.starts, ends, (1, 2, 3), op.steps]
                return self._emit("Slice", [*inputs, *map(self._ints, bounds)])
            case ops.Pad():
                pads = self._ints([0, 0, *op.pads[:2], 0, 0, *op.pads[2:]])
                return self._emit("Pad", [*inputs, pads, self._floats(op.value)], mode=op.mode)
            case ops.Transpose():
                return self._emit("Transpose", inputs, perm=[0, *(axis + 1 for axis in op.order)])
        return self._emit("Reshape", [*inputs, self._ints([-1, *node.shape])])

    def _conv(self, node: Node, conv: ops.Conv, inputs: list[str]) -> str:
        if conv.integer:
            operands = self._integer_operands(self.graph[node.inputs[0]], conv, conv.integer)
        else:
            operands = [inputs[0], self._floats(conv.weight), self._floats(conv.bias)]
        result = self._emit(
            "Conv",
            operands,
            kernel_shape=conv.kernel,
            strides=conv.strides,
            pads=conv.pads,
            dilations=conv.dilations,
            group=conv.groups,
        )
        for residual in inputs[1:]:
            result = self._emit("Add", [result, residual])
        saturates = conv.integer and node.quantization
        if saturates or (conv.low, conv.high) == (-math.inf, math.inf):
            return result
        return self._clip(result, conv.low, conv.high)

    def _integer_operands(
        self, source: Node, conv: ops.Conv, integer: ops.IntegerWeights
    ) -> list[str]:
        stored, form = f"{source.name}/stored", source.quantization
        if form is None:
            weight = self._scaled(integer.weight, integer.step)
            return [tensor_name(source.name), weight, self._floats(conv.bias)]
        if not _uniform(form):
            # The scales of the input's channels are already inside the integer weights.
            form = Quantization(np.ones_like(form.scale), form.zero_point)
        if _uniform(form):
            real = self._emit("DequantizeLinear", [stored, *self._scalars(form)])
        else:
            real = self._dequantize(stored, form)
        weight = self._scaled(integer.weight, integer.step / form.scale[0])
        return [real, weight, self._scaled(integer.bias, integer.step)]

    def _gelu(self, source: str) -> str:
        """Write GELU as the Erf pattern that runtimes fuse. The Gelu operator needs opset 20."""
        erf = self._emit("Erf", [self._emit("Div", [source, self._floats(math.sqrt(2))])])
        doubled = self._emit("Mul", [source, self._emit("Add", [erf, self._floats(1)])])
        return self._emit("Mul", [doubled, self._floats(0.5)])

    def _resize(self, node: Node, resize: ops.Resize, source: str) -> str:
        return self._emit(
            "Resize",
            [source, "", "", self._batch_shape(node.shape)],
            mode=resize.mode,
            coordinate_transformation_mode=resize.coordinates,
            nearest_mode=resize.rounding,
        )

    def _batched(self, node: Node, inputs: list[str]) -> list[str]:
        """`inputs`, with the constants among them repeated for each image."""
        return [
            self._emit("Expand", [tensor, self._batch_shape((1, 1, 1))])
            if isinstance(self.graph[name].op, ops.Constant)
            else tensor
            for name, tensor in zip(node.inputs, inputs, strict=True)
        ]

    def _batch_shape(self, shape: Sequence[int]) -> str:
        batch = self._emit("Shape", [INPUT_NAME], end=1)
        return self._emit("Concat", [batch, self._ints(shape)], axis=0)

    def _clip(self, source: str, low: float, high: float) -> str:
        if (low, high) == (0, math.inf):
            return self._emit("Relu", [source])
        bounds = [self._floats(bound) if math.isfinite(bound) else "" for bound in (low, high)]
        return self._emit("Clip", [source, *bounds])

    def _scaled(self, integers: NDArray[np.integer], scale: NDArray[np.floating]) -> str:
        zeros = np.zeros(len(integers), integers.dtype)
        if integers.dtype == np.int8:
            integers, zeros = (part.view(np.uint8) ^ 0x80 for part in (integers, zeros))
        operands = [self._constant(integers), self._floats(scale), self._constant(zeros)]
        return self._emit("DequantizeLinear", operands, axis=0)

    def _quantize(self, real: str, form: Quantization) -> str:
        if _uniform(form):
            return self._emit("QuantizeLinear", [real, *self._scalars(form)])
        steps = self._emit("Div", [real, self._channels(form.scale)])
        shifted = self._emit("Add", [steps, self._channels(form.zero_point)])
        return self._emit("QuantizeLinear", [shifted, self._floats(1), self._constant(np.uint8(0))])

    def _dequantize(self, stored: str, form: Quantization) -> str:
        shifted = self._emit("Cast", [stored], to=TensorProto.FLOAT)
        steps = self._emit("Sub", [shifted, self._channels(form.zero_point)])
        if (form.scale == 1).all():
            return steps
        return self._emit("Mul", [steps, self._channels(form.scale)])

    def _scalars(self, form: Quantization) -> list[str]:
        return [self._floats(form.scale[0]), self._constant(form.zero_point[0])]

    def _channels(self, values: ArrayLike) -> str:
        return self._floats(np.reshape(values, (-1, 1, 1)))

    def _floats(self, values: ArrayLike) -> str:
        return self._constant(np.asarray(values, np.float32))

    def _ints(self, values: ArrayLike) -> str:
        return self._constant(np.asarray(values, np.int64))

    def _constant(self, values: ArrayLike) -> str:
        name = f"{self._scope}/c{len(self.initializers)}"
        self.initializers.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def _emit(self, op_type: str, inputs: Sequence[str], **attributes: Any) -> str:
        name = f"{self._scope}/{op_type}{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name

    def _rename(self, name: str) -> str:
        """Give the tensor written last the name that its readers will use."""
        self.nodes[-1].output[0] = name
        return name


def _uniform(form: Quantization) -> bool:
    return bool(np.ptp(form.scale) == 0 and np.ptp(form.zero_point) == 0)
