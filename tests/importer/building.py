"""Small source models, written in ONNX's text syntax or made by editing a tiny LDRNet."""

import re

import numpy as np
import onnx
from onnx import helper, numpy_helper

from benchmarks.models import ldrnet
from ldrdeploy.graph import reference
from ldrdeploy.graph.export import FloatRunner, open_session
from ldrdeploy.importer import ModelOptions
from ldrdeploy.importer.adapting import adapt
from ldrdeploy.importer.draft import kind_of
from ldrdeploy.importer.source_model import prepare
from ldrdeploy.importer.translate import as_output, translate

STEM = "x = Conv(image, normal_8x3x1x1, normal_8)\n x0 = Tanh(x)\n"


def pixels(height=32, width=32, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def parse(body, *, shape=(1, 3, 12, 10), opset=18, outputs=("y",), **constants):
    """Names such as `normal_8x3` and `positive_8` become random weights of that shape."""
    results = ", ".join(f"float[] {name}" for name in outputs)
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": {opset}]> '
        f"g (float{list(shape)} image) => ({results}) {{ {body} }}"
    )
    random = np.random.default_rng(0)
    for name, kind, sides in sorted(set(re.findall(r"\b((normal|positive)\d*_([\dx]+))", body))):
        size = [int(side) for side in sides.split("x")]
        values = random.normal(0, 0.6, size) if kind == "normal" else random.uniform(0.5, 2, size)
        constants[name] = values
    for name, value in constants.items():
        array = np.asarray(value)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        model.graph.initializer.append(numpy_helper.from_array(array, name))
    return model


def run_source(model, rgb, nhwc=False):
    image = (rgb if nhwc else rgb.transpose(2, 0, 1))[None].astype(np.float32) / 255
    return open_session(model, optimize=False).run(None, {model.graph.input[0].name: image})


def simplified(model):
    """The canonical graph of any model, after checking that it computes what the model does."""
    source = prepare(onnx.load_from_string(model.SerializeToString()), None)
    graph = adapt(translate(source).finish(), ModelOptions())
    rgb = pixels(*source.image[1:])
    expected = run_source(model, rgb, source.layout == "NHWC")
    for results in (reference.outputs(graph, rgb), FloatRunner(graph)(rgb)):
        for actual, wanted in zip(results.values(), expected, strict=True):
            np.testing.assert_allclose(actual, as_output(wanted).ravel(), rtol=2e-4, atol=1e-4)
    return graph


def kinds(graph):
    return [kind_of(node.op) for node in graph.nodes if node.inputs]


def after_stem(body, **arguments):
    """The kinds of node that `body` becomes, where it reads `x0`, a [1, 8, 12, 10] map."""
    found = kinds(simplified(parse(STEM + body, **arguments)))
    assert found[:2] == ["conv", "tanh"]
    return found[2:]


def tiny(size=32, **arguments):
    return ldrnet(0.35, size, stages=((1, 16, 1, 1), (6, 24, 2, 2)), features=32, **arguments)


def with_outputs(model, body, outputs, **constants):
    """`model` with more nodes at its end, and these outputs."""
    tail = parse(body, outputs=outputs, **constants).graph
    model.graph.node.extend(tail.node)
    model.graph.initializer.extend(tail.initializer)
    del model.graph.output[:]
    model.graph.output.extend(
        helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs
    )
    return model
