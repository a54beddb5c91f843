"""Walks the source model, node by node, into a draft of the canonical graph."""

import numpy as np
import onnx

from ldrdeploy.errors import ModelError
from ldrdeploy.importer.draft import Draft
from ldrdeploy.importer.movement import positions
from ldrdeploy.importer.operators import OPERATORS, Call
from ldrdeploy.importer.reading import first_line, read_tensor
from ldrdeploy.importer.source import STANDARD_DOMAINS, Source, opset_of
from ldrdeploy.importer.views import Array, Value, View, arrange

_MIN_MAP_SIDE = 8
_CHANNELS_FIRST = [[0], [1], [2]]


def translate(source: Source) -> Draft:
    """The draft's input is the model's own, and its outputs are named "0", "1" and so on."""
    graph = source.folded.graph
    nodes = _needed(graph)
    _refuse_unknown(nodes, graph.input[0].name)
    draft = Draft(source.image)
    table = positions((1, *source.image))
    table = table.transpose(0, 2, 3, 1) if source.layout == "NHWC" else table
    values: dict[str, Value] = {tensor.name: read_tensor(tensor) for tensor in graph.initializer}
    values[graph.input[0].name] = View(draft, draft.input, table)

    last_use = {name: node for node in nodes for name in node.input}
    results = [output.name for output in graph.output]
    for node in nodes:
        try:
            made = _apply(node, values, opset_of(source.folded))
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

    for number, name in enumerate(results):
        if not isinstance(view := values.get(name), View):
            raise ModelError(f"its output {name!r} does not depend on the image.")
        draft.outputs[str(number)] = view.moved(as_output).as_node(_CHANNELS_FIRST).name
    return draft


def as_output(array: Array) -> Array:
    """A source output with three axes: a map as (channels, height, width), all else as a vector."""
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
    if not any(isinstance(value, View) for value in inputs):
        raise ModelError("it makes a constant that is too large, or random.")
    with np.errstate(all="ignore"):
        made = OPERATORS[node.op_type](Call(node, inputs, opset))
    return [made] if isinstance(made, View) else list(made)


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
    for node in nodes:
        if from_image.intersection(node.input) or node.op_type in ("If", "Loop"):
            from_image.update(filter(None, node.output))
            if node.op_type not in OPERATORS or node.domain not in STANDARD_DOMAINS:
                unknown.setdefault(node.op_type, _described(node))
    if unknown:
        raise ModelError(
            f"no target can compile {', '.join(sorted(unknown.values())[:10])}. Export the model "
            "without these, and leave such post-processing to the app."
        )


def _described(node: onnx.NodeProto) -> str:
    operator = ".".join(filter(None, (node.domain, node.op_type)))
    name = node.name or next(iter(node.output), "")
    return f"{repr(operator[:80])[1:-1]} (node {name[:200]!r})"
