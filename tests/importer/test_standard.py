"""The ONNX standard's own node tests, from the onnx package, for every operator that we claim.

Each case is imported as a user's model is, with its inputs cut out of an image, and is run by the
numpy reference that the targets are tested against. It must be right, or be refused by name.
"""

import warnings
from collections import defaultdict
from functools import cache

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper
from onnx.backend.test.case.node import collect_testcases

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph import reference
from ldrdeploy.importer import passes
from ldrdeploy.importer.operators import OPERATORS
from ldrdeploy.importer.source_model import prepare
from ldrdeploy.importer.translate import as_output, translate

IMAGE_WIDTH = 256
WRITTEN_BY_ANOTHER = {"SequenceAt": "SplitToSequence"}


@cache
def cases_by_operator():
    """The cases that have one node. The others spell out a function in many other operators."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = collect_testcases(None)
    found = defaultdict(list)
    for case in cases:
        if len(case.model.graph.node) == 1 and not case.name.endswith("_expanded"):
            found[case.model.graph.node[0].op_type].append(case)
    return found


def as_array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else value


def is_float(value):
    return isinstance(value, np.ndarray | np.generic) and value.dtype.name.startswith(
        ("float16", "float32", "float64", "bfloat16")
    )


def with_image(case, inputs, computed, outputs):
    """The case's model, with the `computed` inputs cut out of an image and the rest constant."""
    nodes, constants, starts, end = [], {"flat shape": np.array([-1])}, {}, 0
    nodes.append(helper.make_node("Reshape", ["an image", "flat shape"], ["flat"]))
    for name, value in inputs.items():
        if name not in computed:
            constants[name] = np.asarray(value)
            continue
        # An empty input starts with a length of 1 for each 0, and is then cut down.
        room = np.maximum(value.shape, 1)
        starts[name], end = end, end + int(room.prod())
        steps = [("Slice", [starts[name]], [end]), ("Reshape", room)]
        if not value.size:
            steps.append(("Slice", np.zeros(value.ndim), value.shape))
        tensor = "flat"
        for number, (kind, *settings) in enumerate(steps, 1):
            named = {f"{name} {number}.{n}": np.array(v, np.int64) for n, v in enumerate(settings)}
            result = name if number == len(steps) else f"{name} {number}"
            nodes.append(helper.make_node(kind, [tensor, *named], [result]))
            constants, tensor = constants | named, result
    planes = np.zeros((3, end // (3 * IMAGE_WIDTH) + 1, IMAGE_WIDTH), np.float32)
    for name, start in starts.items():
        planes.flat[start : start + inputs[name].size] = inputs[name].ravel()
    graph = helper.make_graph(
        [*nodes, *case.model.graph.node],
        case.name,
        [helper.make_tensor_value_info("an image", TensorProto.FLOAT, [1, *planes.shape])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    return helper.make_model(graph, opset_imports=case.model.opset_import), planes


def with_sequences_unpacked(model, expected):
    """A sequence is no output that a localizer can have, so each of its tensors becomes one."""
    graph, tensors = model.graph, {}
    for name, value in expected.items():
        if not isinstance(value, list):
            tensors[name] = value
            continue
        for number, tensor in enumerate(value):
            part = f"{name} {number}"
            graph.initializer.append(numpy_helper.from_array(np.array(number), f"{part} index"))
            graph.node.append(helper.make_node("SequenceAt", [name, f"{part} index"], [part]))
            tensors[part] = tensor
    del graph.output[:]
    graph.output.extend(helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in tensors)
    return list(tensors.values())


def runs(case, operator, computed, output_count):
    """Whether the case runs. If it does it is right, and if not, the error names the operator."""
    given, wanted = ([as_array(value) for value in side] for side in case.data_sets[0])
    inputs = dict(zip((value.name for value in case.model.graph.input), given, strict=True))
    names = [value.name for value in case.model.graph.output][:output_count]
    model, planes = with_image(case, inputs, computed, names)
    expected = with_sequences_unpacked(model, dict(zip(names, wanted, strict=False)))
    try:
        draft = translate(prepare(model, None))
    except ModelError as error:
        assert operator in str(error)
        return False
    passes.simplify(draft, passes.ALL)
    results = reference.outputs(draft.finish(), planes.transpose(1, 2, 0))
    # Half-precision cases are computed in float32, so they differ by their own rounding.
    halves = any(value.itemsize == 2 for value in [*map(inputs.get, computed), *expected])
    relative, absolute = (2e-2, 2e-3) if halves else (case.rtol, 1e-5)
    for result, values in zip(results.values(), [e for e in expected if e.size], strict=True):
        values = as_output(np.asarray(values)).astype(np.float32).ravel()
        np.testing.assert_allclose(result, values, relative, absolute)
    return True


def variations(case):
    """(inputs that depend on the image, outputs in use): the first alone, and all of them."""
    inputs = zip(case.model.graph.input, map(as_array, case.data_sets[0][0]), strict=True)
    floats = tuple(value.name for value, array in inputs if is_float(array))
    if floats[:1] != (case.model.graph.input[0].name,):
        return []  # An image is never integers, text or a sequence.
    counts = {1, len(case.model.graph.output)}
    return [(computed, count) for computed in {floats[:1], floats} for count in counts]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("operator", OPERATORS)
def test_each_case_is_right_or_refused_by_name(operator):
    operator = WRITTEN_BY_ANOTHER.get(operator, operator)
    ran, faults = 0, {}
    for case in cases_by_operator()[operator]:
        for computed, count in variations(case):
            try:
                ran += runs(case, operator, computed, count)
            except Exception as error:
                faults[case.name, computed, count] = " ".join(repr(error).split())[:300]
    assert not faults, "\n".join(f"{case}: {fault}" for case, fault in faults.items())
    assert ran, f"every case of {operator} is refused"
