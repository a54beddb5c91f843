"""A saved ML Program translated to ONNX, so that hosts without Core ML can execute it.

Each operation computes in float32, and its result is rounded to the type that it declares. Apple's
compute units fuse operations and order sums in their own ways, so this is a simulation.
"""

from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper

from ldrdeploy.core.errors import ModelError
from ldrdeploy.targets.ios.coreml import types

_SAME_ARGUMENTS = {
    **{kind: kind.title() for kind in ("abs", "add", "erf", "exp", "identity", "log", "mul")},
    **{kind: kind.title() for kind in ("relu", "sigmoid", "sqrt", "sub", "tanh")},
    **{"maximum": "Max", "minimum": "Min", "real_div": "Div"},
}
_CLIPS = ("relu", "relu6", "clip")


def translate(function: Any) -> onnx.ModelProto:
    """A model with the inputs and outputs of a MIL function, all float32."""
    translator = _Translator()
    for operation in function.operations:
        translator.add(operation)
    inputs, outputs = (
        [helper.make_tensor_value_info(v.name, TensorProto.FLOAT, v.shape) for v in variables]
        for variables in (function.inputs.values(), function.outputs)
    )
    graph = helper.make_graph(translator.nodes, "program", inputs, outputs, translator.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


class _Translator:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def add(self, op: Any) -> None:
        if op.op_type in ("const", "constexpr_affine_dequantize"):
            return
        (result,) = op.outputs
        value = self._compute(op)
        # If only clips read the result, it is rounded after them. That gives the same values, and
        # lets ONNX Runtime fuse the clip into the convolution.
        clipped = all(reader.op_type in _CLIPS for reader in result.child_ops)
        if result.dtype == types.fp16 and not clipped:
            half = self._emit("Cast", value, to=TensorProto.FLOAT16)
            value = self._emit("Cast", half, to=TensorProto.FLOAT)
        self.nodes.append(helper.make_node("Identity", [value], [result.name]))

    def _compute(self, op: Any) -> str:
        match kind := op.op_type:
            case _ if kind in _SAME_ARGUMENTS:
                operands = [op.inputs[name] for name in "xy" if name in op.inputs]
                return self._emit(_SAME_ARGUMENTS[kind], *operands)
            case "matmul":
                factors = ((op.x, op.transpose_x.val), (op.y, op.transpose_y.val))
                return self._emit("MatMul", *(self._swapped(*factor) for factor in factors))
            case "gelu":
                erf = self._emit("Erf", self._emit("Div", op.x, 2**0.5))
                return self._emit("Mul", self._emit("Mul", op.x, self._emit("Add", erf, 1.0)), 0.5)
            case "cast":
                return self._emit("Identity", op.x)
            case "quantize":
                return self._emit("QuantizeLinear", op.input, op.scale, op.zero_point)
            case "dequantize":
                # This is written as arithmetic, because after a DequantizeLinear ONNX Runtime would
                # quantize the next convolution's weights again.
                levels = self._emit("Cast", op.input, to=TensorProto.FLOAT)
                steps = self._emit("Sub", levels, float(op.zero_point.val))
                return self._emit("Mul", steps, op.scale)
            case "conv":
                shape = {"dilations": op.dilations.val, "group": op.groups.val, **_window(op)}
                return self._emit("Conv", op.x, op.weight, op.bias, **shape)
            case "relu6":
                return self._emit("Clip", op.x, 0.0, 6.0)
            case "clip":
                return self._emit("Clip", op.x, op.alpha, op.beta)
            case "silu":
                return self._emit("Mul", op.x, self._emit("Sigmoid", op.x))
            case "sigmoid_hard":
                line = {"alpha": float(op.alpha.val), "beta": float(op.beta.val)}
                return self._emit("HardSigmoid", op.x, **line)
            case "max_pool":
                return self._emit("MaxPool", op.x, kernel_shape=op.kernel_sizes.val, **_window(op))
            case "avg_pool":
                window = {"kernel_shape": op.kernel_sizes.val, **_window(op)}
                counted = int(not op.exclude_padding_from_average.val)
                return self._emit("AveragePool", op.x, count_include_pad=counted, **window)
            case "reduce_sum":
                return self._emit("ReduceSum", op.x, op.axes)
            case "reduce_mean" | "reduce_max" | "reduce_min":
                return self._emit(kind.title().replace("_", ""), op.x, axes=op.axes.val)
            case "upsample_nearest_neighbor":
                return self._resize(op, "nearest", "asymmetric")
            case "upsample_bilinear":
                aligned = op.align_corners.val
                return self._resize(op, "linear", "align_corners" if aligned else "half_pixel")
            case "depth_to_space":
                return self._emit("DepthToSpace", op.x, blocksize=op.block_size.val, mode="DCR")
            case "softmax":
                return self._emit("Softmax", op.x, axis=op.axis.val)
            case "concat":
                return self._emit("Concat", *op.values, axis=op.axis.val)
            case "slice_by_index":
                return self._emit("Slice", op.x, op.begin, op.end, range(op.x.rank), op.stride)
            case "pad":
                mode = op.mode.val.replace("replicate", "edge")
                return self._emit("Pad", op.x, _by_side(op.pad.val), op.constant_val, mode=mode)
            case "transpose":
                return self._emit("Transpose", op.x, perm=op.perm.val)
            case "reshape":
                return self._emit("Reshape", op.x, op.shape)
        raise ModelError(f"The Core ML program holds `{kind}`, which ldrdeploy never writes.")

    def _swapped(self, matrices: Any, swap: bool) -> Any:
        return self._emit("Transpose", matrices, perm=[0, 1, 3, 2]) if swap else matrices

    def _resize(self, op: Any, mode: str, coordinates: str) -> str:
        sampling = {"coordinate_transformation_mode": coordinates, "nearest_mode": "floor"}
        return self._emit("Resize", op.x, "", "", op.outputs[0].shape, mode=mode, **sampling)

    def _emit(self, op_type: str, *operands: Any, **attributes: Any) -> str:
        inputs, name = [self._name(operand) for operand in operands], f"#{len(self.nodes)}"
        self.nodes.append(helper.make_node(op_type, inputs, [name], **attributes))
        return name

    def _name(self, operand: Any) -> str:
        """The ONNX name of a MIL variable, of plain numbers, or of an earlier result."""
        if isinstance(operand, str):
            return operand
        if not hasattr(operand, "op"):
            return self._constant(operand)
        if operand.op and operand.op.op_type == "const":
            return self._constant(operand.val)
        if operand.op and operand.op.op_type == "constexpr_affine_dequantize":
            return self._constant(operand.op.materialized_val_inference())
        return operand.name

    def _constant(self, values: ArrayLike) -> str:
        array, name = np.asarray(values), f"#c{len(self.constants)}"
        if array.itemsize > 1:
            array = array.astype(np.float32 if array.dtype.kind == "f" else np.int64)
        self.constants.append(numpy_helper.from_array(array, name))
        return name


def _window(op: Any) -> dict[str, Any]:
    return {"strides": op.strides.val, "pads": _by_side(op.pad.val)}


def _by_side(pad: Any) -> list[int]:
    """MIL lists each axis's two ends together; ONNX lists all starts, then all ends."""
    return [*pad[0::2], *pad[1::2]]
