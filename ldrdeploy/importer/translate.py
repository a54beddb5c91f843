"""Translates the source model, node by node, into a draft of the canonical graph."""

import numpy as np
import onnx
from onnx.shape_inference import InferenceError

from ldrdeploy.core.errors import ModelError
from ldrdeploy.importer.draft import DraftGraph
from ldrdeploy.importer.movement import positions
from ldrdeploy.importer.operators import OPERATORS, Call
from ldrdeploy.importer.reading import first_line, read_tensor
from ldrdeploy.importer.source_model import STANDARD_DOMAINS, SourceModel, opset_of
from ldrdeploy.importer.views import Array, Value, View, arrange

_MIN_MAP_SIDE = 8
_LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_CHANNELS_FIRST = [[0], [1], [2]]


def translate(source: SourceModel) -> DraftGraph:
    """The draft's input is the model's own, and its outputs are named "0", "1" and so on.

    An output that is empty, such as `out[:, 8:]` of eight values, is removed from `source`.
    """
    graph = source.folded.graph
    nodes = _needed(graph)
    _refuse_unknown(nodes, graph.input[0].name)
    draft = DraftGraph(source.image)
    table = positions((1, *source.image))
    table = table.transpose(0, 2, 3, 1) if source.layout == "NHWC" else table
    values: dict[str, Value] = {tensor.name: read_tensor(tensor) for tensor in graph.initializer}
    values[graph.input[0].name] = View(draft, draft.input, table)

    last_use = {name: node for node in nodes for name in node.input}
    results = [output.name for output in graph.output]
    needed = {*last_use, *results} - {""}
    for node in nodes:
        try:
            made = _apply(node, values, opset_of(source.folded))
            if needed.intersection(node.output[len(made) :]):
                raise ModelError("only its first output can be computed.")
        except ModelError as error:
            raise ModelError(f"{_described(node)} cannot be compiled: {error}") from error
        except (ValueError, IndexError, TypeError, ZeroDivisionError) as error:
            raise ModelError(
                f"{_described(node)} does not fit its inputs ({first_line(error)}). Export the "
                "model with a batch of 1, and check --size."
            ) from error
        values.update(zip(node.output, made, strict=False))
        for name in set(node.input) - set(results):
            if name and last_use[name] is node:
                del values[name]

    empty = {name for name in results if name in values and 0 in values[name].shape}
    if empty == set(results):
        makers = [_described(node) for node in nodes if empty.intersection(node.output)]
        raise ModelError(f"all its outputs are empty, after {', '.join(makers[:10])}.")
    for outputs in (source.model.graph.output, graph.output):
        for output in [output for output in outputs if output.name in empty]:
            outputs.remove(output)
    for number, name in enumerate(name for name in results if name not in empty):
        if not isinstance(view := values.get(name), View):
            raise ModelError(f"its output {name!r} does not depend on the image.")
        draft.outputs[str(number)] = view.moved(as_output).as_node(_CHANNELS_FIRST).name
    return draft


def as_output(array: Array) -> Array:
    """Reshape a source output to three axes: a map to (channels, height, width), else a vector."""
    array = array.squeeze()
    if array.ndim > 3 or sum(length >= _MIN_MAP_SIDE for length in array.shape) < 2:
        return array.reshape(-1, 1, 1)
    if array.ndim == 2:
        return array[None]
    return arrange(array, [[2], [0], [1]]) if array.shape[2] < array.shape[0] else array


def _apply(node: onnx.NodeProto, values: dict[str, Value], opset: int) -> list[Value]:
    if missing := [name for name in node.input if name and name not in values]:
        raise ModelError(f"its input {missing[0]!r} is not a result that can be computed.")
    inputs = [values[name] if name else None for name in node.input]
    if node.op_type == "Constant":
        value = onnx.helper.get_attribute_value(node.attribute[0])
        return [read_tensor(value) if isinstance(value, onnx.TensorProto) else np.array(value)]
    if node.op_type == "Identity":
        return [values[node.input[0]]]
    constants = [value for value in inputs if isinstance(value, np.ndarray)]
    if node.op_type in _LAYERS and not all(np.isfinite(value).all() for value in constants):
        raise ModelError("its weights hold infinity. Did training diverge?")
    reads_empty = any(value is not None and 0 in value.shape for value in inputs)
    if reads_empty and (results := _empty_results(node, values, opset)):
        return results
    if not any(isinstance(value, View) for value in inputs):
        if reads_empty:
            raise ModelError("it makes values from an empty tensor.")
        raise ModelError("it makes a constant that is invalid, too large, or random.")
    with np.errstate(all="ignore"):
        made = OPERATORS[node.op_type](Call(node, inputs, opset))
    views = [made] if isinstance(made, View) else made
    # A node cannot hold an empty tensor, so an empty result is treated as a constant.
    return [view if view.table.size else np.empty(view.shape, np.float32) for view in views]


def _empty_results(node: onnx.NodeProto, values: dict[str, Value], opset: int) -> list[Value]:
    """A node's results if ONNX's shape inference finds them all empty, and otherwise none."""
    types, constants = {}, {}
    for name in filter(None, node.input):
        kind: int = onnx.TensorProto.FLOAT
        if not isinstance(value := values[name], View):
            constants[name] = onnx.numpy_helper.from_array(value)
            kind = constants[name].data_type
        types[name] = onnx.helper.make_tensor_type_proto(kind, value.shape)
    try:
        schema = onnx.defs.get_schema(node.op_type, opset)
        inferred = onnx.shape_inference.infer_node_outputs(schema, node, types, constants)
    except (onnx.defs.SchemaError, onnx.checker.ValidationError, InferenceError):
        return []  # The translation says what is wrong with the node.
    shapes = [
        [
            side.dim_value if side.HasField("dim_value") else -1
            for side in kind.tensor_type.shape.dim
        ]
        for kind in (inferred.get(name, onnx.TypeProto()) for name in node.output)
    ]
    if not all(min(shape, default=1) == 0 for shape in shapes):
        return []
    return [np.empty(shape, np.float32) for shape in shapes]


def _needed(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    wanted, nodes = {output.name for output in graph.output}, []
    for node in reversed(graph.node):
        if wanted.intersection(node.output):
            wanted.update(filter(None, node.input))
            nodes.append(node)
    return nodes[::-1]


def _refuse_unknown(nodes: list[onnx.NodeProto], image: str) -> None:
    from_image = {image}
    unknown: dict[str, str] = {}
    from_unknown: set[str] = set()
    inside_network = False
    for node in nodes:
        if from_unknown.intersection(node.input):
            from_unknown.update(filter(None, node.output))
            inside_network |= node.op_type in _LAYERS
        if from_image.intersection(node.input) or node.op_type in ("If", "Loop"):
            from_image.update(filter(None, node.output))
            if node.op_type not in OPERATORS or node.domain not in STANDARD_DOMAINS:
                unknown.setdefault(node.op_type, _described(node))
                from_unknown.update(filter(None, node.output))
    if unknown:
        advice = "Export the model without these, and leave such post-processing to the app."
        if inside_network:
            advice = "Layers depend on these, so replace them with operators in docs/operators.md."
        raise ModelError(
            f"no target can compile {', '.join(sorted(unknown.values())[:10])}. {advice}"
        )


def _described(node: onnx.NodeProto) -> str:
    operator = ".".join(filter(None, (node.domain, node.op_type)))
    name = node.name or next(iter(node.output), "")
    return f"{repr(operator[:80])[1:-1]} (node {name[:200]!r})"
