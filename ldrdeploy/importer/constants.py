"""Working out what does not depend on the pixels: shape arithmetic, branches and cast weights."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx

from ldrdeploy.core.errors import ModelError
from ldrdeploy.importer.limits import MAX_MODEL_BYTES
from ldrdeploy.importer.reading import first_line

_STDERR = 2
_NEED_FOLDING = ("Shape", "Size", "CastLike", "If")


def fold_constants(model: onnx.ModelProto) -> onnx.ModelProto:
    """An equal model with no computed constant. onnxsim is slow to import, and often not needed."""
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
        # Only its optimizer takes the live branch of an If. It also renames and fuses layers.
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
    """onnxsim's native code prints a traceback for each constant that it cannot work out.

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
    """CastLike reads a tensor only for its type, which would stop a constant from folding."""
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    for node in graph.node:
        if node.op_type == "CastLike" and (target := types.get(node.output[0])):
            node.CopyFrom(
                onnx.helper.make_node("Cast", node.input[:1], node.output, node.name, to=target)
            )
