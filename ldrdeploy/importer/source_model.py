"""Prepares the user's ONNX model for translation.

The result computes in float32 on one image of a fixed size. Everything that does not depend on the
pixels, such as shape arithmetic, branches and casts of weights, is folded into constants.
"""

import math
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import onnx
from onnx import TensorProto, numpy_helper

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import Shape
from ldrdeploy.importer.limits import MAX_INPUT_SIDE, MAX_MODEL_BYTES
from ldrdeploy.importer.reading import first_line, read_tensor, stored_tensors

STANDARD_DOMAINS = ("", "ai.onnx")
_OLDEST_OPSET = 7
_RUNNABLE_OPSET, _RUNNABLE_IR = 24, 10
"""Newer models are relabelled with these versions.

Later ones add data types, and ONNX Runtime refuses them until it supports those.
"""
_OTHER_FLOATS = (TensorProto.FLOAT16, TensorProto.BFLOAT16, TensorProto.DOUBLE)
_RUNTIME_DOMAINS = ("com.microsoft", "com.ms.")
_RUNTIME_OPERATORS = ("SimplifiedLayerNormalization", "MemcpyFromHost", "MemcpyToHost")
"""ONNX Runtime puts these in the standard's domain."""
_QUANTIZED = ("Quantize", "Dequantize", "QLinear", "ConvInteger", "MatMulInteger", "MatMulNBits")
_STDERR = 2
_NEED_FOLDING = ("Shape", "Size", "CastLike", "If")


@dataclass(frozen=True)
class SourceModel:
    model: onnx.ModelProto
    """The model before constant folding. The imported graph is checked against this one."""
    folded: onnx.ModelProto
    """The model after constant folding. This is the one that is translated."""
    layout: Literal["NCHW", "NHWC"]
    image: Shape
    takes_bytes: bool
    """Whether the model's own input is uint8."""


def opset_of(model: onnx.ModelProto) -> int:
    return max((o.version for o in model.opset_import if o.domain in STANDARD_DOMAINS), default=0)


def prepare(model: onnx.ModelProto, size: tuple[int, int] | None) -> SourceModel:
    """Check and prepare `model`, which is changed in place."""
    graph = model.graph
    if any(marker in node.op_type for node in graph.node for marker in _QUANTIZED):
        raise ModelError(
            "it is already quantized. Give the float model that it was made from: ldrdeploy "
            "calibrates for each target, and judges the result against the float model."
        )
    _refuse_optimised(graph)
    if opset_of(model) < _OLDEST_OPSET:
        raise ModelError(f"its opset is {opset_of(model)}. Export it with opset 9 or later.")
    model.ir_version = _RUNNABLE_IR
    for entry in model.opset_import:
        if entry.domain in STANDARD_DOMAINS:
            entry.version = min(entry.version, _RUNNABLE_OPSET)

    image = _image_input(graph)
    takes_bytes = image.type.tensor_type.elem_type == TensorProto.UINT8
    layout, shape = _fix_shape(image, size)
    _widen_to_float32(graph)
    _spell_out_block_order(graph)
    return SourceModel(model, fold_constants(model), layout, shape, takes_bytes)


def _refuse_optimised(graph: onnx.GraphProto) -> None:
    own = {
        repr(node.op_type[:80])[1:-1]
        for node in graph.node
        if node.domain.startswith(_RUNTIME_DOMAINS) or node.op_type in _RUNTIME_OPERATORS
    }
    if own:
        raise ModelError(
            "ONNX Runtime has optimised it, and it holds operators that only ONNX Runtime has "
            f"({', '.join(sorted(own)[:10])}). Give the model as it was exported, before it was "
            "optimised. ldrdeploy fuses layers itself."
        )


def _spell_out_block_order(graph: onnx.GraphProto) -> None:
    """Rewrite SpaceToDepth without its `mode`, an attribute that `_RUNNABLE_OPSET` lacks.

    Given:   SpaceToDepth in CRD mode, whose channels count [channel, row, column]
    Result:  SpaceToDepth, whose channels count [row, column, channel] -> a reordering of them
    """
    for place, node in reversed(list(enumerate(graph.node))):
        modes = [one for one in node.attribute if one.name == "mode"]
        if node.op_type != "SpaceToDepth" or not modes or modes[0].s not in (b"DCR", b"CRD"):
            continue
        reorders = modes[0].s == b"CRD"
        node.attribute.remove(modes[0])
        if not reorders:
            continue
        area = math.prod(one.i**2 for one in node.attribute if one.name == "blocksize")
        steps = (
            ("Transpose", [0, 2, 3, 1]),
            ("Reshape", [0, 0, 0, area, -1]),
            ("Transpose", [0, 1, 2, 4, 3]),
            ("Reshape", [0, 0, 0, -1]),
            ("Transpose", [0, 3, 1, 2]),
        )
        names = [*(f"{node.output[0]}/CRD {n}" for n in range(len(steps))), node.output[0]]
        node.output[0] = names[0]
        for number, (kind, axes) in enumerate(steps):
            step = onnx.helper.make_node(kind, [names[number]], [names[number + 1]])
            if kind == "Transpose":
                step.attribute.append(onnx.helper.make_attribute("perm", axes))
            else:
                step.input.append(f"{names[number]} shape")
                graph.initializer.append(numpy_helper.from_array(np.array(axes), step.input[1]))
            graph.node.insert(place + 1 + number, step)


def _image_input(graph: onnx.GraphProto) -> onnx.ValueInfoProto:
    """The model's one real input. Old exporters list the weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [value for value in graph.input if value.name not in weights]
    if len(inputs) != 1:
        names = ", ".join(repr(value.name) for value in inputs[:5])
        raise ModelError(f"it has {len(inputs)} inputs ({names}). Export it with the image alone.")
    del graph.input[:]
    graph.input.append(inputs[0])
    return graph.input[0]


def _fix_shape(
    image: onnx.ValueInfoProto, size: tuple[int, int] | None
) -> tuple[Literal["NCHW", "NHWC"], Shape]:
    dimensions = image.type.tensor_type.shape.dim
    stated = [max(dimension.dim_value, 0) for dimension in dimensions]
    layouts = [(n, axis) for n in (3, 1) for axis in (1, 3) if stated[axis : axis + 1] == [n]]
    if len(stated) != 4 or not layouts:
        raise ModelError(
            f"its input {image.name!r} has the shape {[n or '?' for n in stated]}. Export it with "
            "[batch, 3, height, width] or [batch, height, width, 3]."
        )
    channels, axis = layouts[0]
    height, width = stated[2:] if axis == 1 else stated[1:3]
    if size is None and not (height and width):
        raise ModelError(
            "its height and width are not fixed. Give them with --size, as in 224x224."
        )
    if size is not None:
        if (width or size[0], height or size[1]) != tuple(size):
            raise ModelError(
                f"it takes {width or '?'}x{height or '?'}, but --size is {size[0]}x{size[1]}. "
                "Leave the flag out, or export the model at that size."
            )
        width, height = size
    if max(width, height) > MAX_INPUT_SIDE:
        raise ModelError(f"its input is {width}x{height}; the limit is {MAX_INPUT_SIDE} a side.")
    fixed = (1, channels, height, width) if axis == 1 else (1, height, width, channels)
    for dimension, length in zip(dimensions, fixed, strict=True):
        dimension.dim_value = length
    return "NCHW" if axis == 1 else "NHWC", Shape(channels, height, width)


def _widen_to_float32(graph: onnx.GraphProto) -> None:
    """Convert floats to float32, and drop stored shapes, which may be for another input size."""
    for tensor in stored_tensors(graph):
        if tensor.data_type in _OTHER_FLOATS:
            with np.errstate(over="ignore"):  # `read_tensor` reports infinite weights later.
                values = read_tensor(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for node in graph.node:
        for attribute in node.attribute:
            if node.op_type == "Cast" and attribute.name == "to" and attribute.i in _OTHER_FLOATS:
                attribute.i = TensorProto.FLOAT
    for value in (*graph.input, *graph.output):
        if value.type.tensor_type.elem_type in _OTHER_FLOATS:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for value in graph.output:
        for dimension in value.type.tensor_type.shape.dim:
            dimension.Clear()
    del graph.value_info[:]


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """Fold the model's constants with onnxsim. It is slow to import, so only if there are any."""
    if not _computes_constants(model):
        return model

    # onnxsim imports ONNX Runtime, which must first be imported with its telemetry off.
    import ldrdeploy.graph.runtime  # noqa: F401

    # isort: split
    import onnxsim

    try:
        inferred = onnx.shape_inference.infer_shapes(model, data_prop=True)
        _spell_out_casts(inferred.graph)
        for output in inferred.graph.output:
            output.type.tensor_type.shape.SetInParent()  # onnxsim insists on the field.
        # Only onnxsim's optimizer can replace an If by the branch that runs. It also renames and
        # fuses layers, so it is used only for models that have an If.
        branches = any(node.op_type == "If" for node in model.graph.node)
        with _silenced():
            return onnxsim.simplify(
                inferred,
                perform_optimization=branches,
                inline_functions=True,
                tensor_size_threshold=f"{MAX_MODEL_BYTES >> 20}MB",
            )[0]
    except Exception as error:  # onnxsim raises the types of several native libraries.
        raise ModelError(f"it is not a valid ONNX model: {first_line(error)}") from error


@contextmanager
def _silenced() -> Iterator[None]:
    """Hide the tracebacks that onnxsim's native code prints for constants that it cannot fold.

    Translation later names such a node, if the outputs need it.
    """
    original = os.dup(_STDERR)
    try:
        with Path(os.devnull).open("wb") as nowhere, warnings.catch_warnings(action="ignore"):
            os.dup2(nowhere.fileno(), _STDERR)
            yield
    finally:
        os.dup2(original, _STDERR)
        os.close(original)


def _computes_constants(model: onnx.ModelProto) -> bool:
    from_image = {model.graph.input[0].name}
    for node in model.graph.node:
        if node.op_type in _NEED_FOLDING:
            return True
        if from_image.intersection(node.input):
            from_image.update(filter(None, node.output))
        elif node.op_type not in ("Identity", "Constant"):
            return True
    return bool(model.functions)


def _spell_out_casts(graph: onnx.GraphProto) -> None:
    """Replace CastLike by Cast. Its second input only gives a type, but would prevent folding."""
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    for node in graph.node:
        if node.op_type == "CastLike" and (target := types.get(node.output[0])):
            node.CopyFrom(
                onnx.helper.make_node("Cast", node.input[:1], node.output, node.name, to=target)
            )
