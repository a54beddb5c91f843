"""The ways in which one network can be saved, and the flags that describe its input."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper, version_converter

from ldrdeploy.core.errors import InputError, ModelError
from ldrdeploy.graph import reference
from ldrdeploy.graph.export import open_session
from ldrdeploy.graph.storage import save_graph
from ldrdeploy.importer import ModelOptions, import_model, passes
from ldrdeploy.importer.passes import folding
from tests.importer.building import kinds, parse, pixels, run_source, tiny, with_outputs

RGB = pixels()
IMAGENET = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


def corners_of(graph, rgb=RGB):
    return reference.outputs(graph, rgb)["corners"]


def assert_is_tiny(model, tolerance=1e-4):
    expected = run_source(tiny(), RGB)[0][0]
    assert len(model.graph.nodes) == 14
    np.testing.assert_allclose(corners_of(model.graph), expected, atol=tolerance)


def dimensions(model):
    return model.graph.input[0].type.tensor_type.shape.dim


def with_front(body, shape, elements=TensorProto.FLOAT, **constants):
    """A tiny LDRNet that reads `y`, which `body` makes of the image."""
    model, front = tiny(), parse(body, **constants).graph
    model.graph.node[0].input[0] = "y"
    nodes = [*front.node, *model.graph.node]
    image = helper.make_tensor_value_info("image", elements, shape)
    weights = [*front.initializer, *model.graph.initializer]
    model.graph.CopyFrom(helper.make_graph(nodes, "g", [image], model.graph.output, weights))
    return model


@pytest.mark.parametrize("opset", [11, 13, 18, 21, onnx.defs.onnx_opset_version()])
def test_opsets(imported, opset):
    source = tiny()
    source.opset_import[0].version = 11
    source = version_converter.convert_version(source, opset)
    source.ir_version = onnx.IR_VERSION
    assert_is_tiny(model := imported(source))
    assert model.summary.opset == opset


def test_opset_9_with_its_weights_listed_as_inputs(imported):
    source = tiny()
    source.opset_import[0].version, source.ir_version = 9, 3
    for node in source.graph.node:
        if node.op_type == "Clip":
            node.CopyFrom(helper.make_node("Clip", node.input[:1], node.output, min=0.0, max=6.0))
    for tensor in source.graph.initializer:
        value = helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
        source.graph.input.append(value)
    assert_is_tiny(imported(source))


@pytest.mark.parametrize("batch", [{"dim_param": "N"}, {"dim_value": -1}, {"dim_value": 4}, {}])
def test_any_batch(imported, batch):
    source = tiny()
    dimensions(source)[0].CopyFrom(onnx.TensorShapeProto.Dimension(**batch))
    assert_is_tiny(imported(source))


def test_a_free_size_needs_the_flag(imported):
    source = tiny()
    dimensions(source)[2].dim_param, dimensions(source)[3].dim_value = "h", -1
    with pytest.raises(ModelError, match="--size"):
        imported(source)
    model, rgb = imported(source, size=(48, 40)), pixels(40, 48)
    assert model.graph.input.shape == (3, 40, 48)
    expected = run_source(tiny((48, 40)), rgb)[0][0]
    np.testing.assert_allclose(corners_of(model.graph, rgb), expected, atol=1e-4)


def test_a_size_that_contradicts_the_model_is_refused(imported):
    with pytest.raises(ModelError, match="takes 48x32, but --size is 32x48"):
        imported(tiny((48, 32)), size=(32, 48))


@pytest.mark.parametrize("everywhere", [True, False])
def test_half_precision(imported, everywhere):
    source = tiny()
    for tensor in source.graph.initializer:
        name, halves = tensor.name, numpy_helper.to_array(tensor).astype(np.float16)
        tensor.CopyFrom(numpy_helper.from_array(halves, name if everywhere else f"{name}_16"))
        if not everywhere:
            source.graph.node.insert(0, helper.make_node("Cast", [tensor.name], [name], to=1))
    for value in [*source.graph.input, *source.graph.output] * everywhere:
        value.type.tensor_type.elem_type = TensorProto.FLOAT16
    assert_is_tiny(imported(source), tolerance=2e-3)


def test_nhwc(imported):
    model = imported(with_front("y = Transpose<perm=[0, 3, 1, 2]>(image)", ["n", 32, 32, 3]))
    assert_is_tiny(model)
    assert model.summary.input_layout == "NHWC"


def test_a_model_of_bytes_is_given_plain_pixels(imported):
    body = "a = Cast<to=1>(image)\n y = Div(a, full)"
    model = imported(with_front(body, [1, 3, 32, 32], TensorProto.UINT8, full=255.0))
    assert_is_tiny(model)
    assert model.options.normalize == "raw"


def test_a_greyscale_model_is_given_luma(imported):
    source = with_front("y = Concat<axis=1>(image, image, image)", [1, 1, 32, 32])
    grey = RGB[..., :1].repeat(3, axis=2)
    expected = run_source(tiny(), grey)[0][0]
    np.testing.assert_allclose(corners_of(imported(source).graph, grey), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("options", "normalize"),
    [
        ({"normalize": "symmetric"}, lambda x: x / 127.5 - 1),
        ({"normalize": "raw"}, lambda x: x),
        ({"normalize": "imagenet"}, lambda x: (x / 255 - IMAGENET[0]) / IMAGENET[1]),
        ({"bgr": True}, lambda x: x[..., ::-1] / 255),
        ({"mean": (0.5,), "std": (0.25,)}, lambda x: (x / 255 - 0.5) / 0.25),
        ({"mean": (-0.5,)}, lambda x: x / 255 + 0.5),
        (
            {"mean": (104, 117, 123), "std": (58,), "bgr": True},
            lambda x: (x[..., ::-1] - np.array([104, 117, 123])) / 58,
        ),
    ],
)
def test_normalisation_is_folded_in(imported, options, normalize):
    image = normalize(RGB).astype(np.float32).transpose(2, 0, 1)[None]
    expected = open_session(tiny()).run(["corners"], {"image": image})[0][0]
    for graph in (
        imported(tiny(), **options).graph,
        imported(tiny()).adapted(ModelOptions(**options)),
    ):
        np.testing.assert_allclose(corners_of(graph), expected, atol=1e-4)
        assert len(graph.nodes) == 14 + (min(options.get("mean", [0])) < 0)


def test_corner_order_costs_no_node(imported):
    tl, tr, br, bl = run_source(tiny(), RGB)[0].reshape(4, 2)
    model = imported(tiny(), corner_order=("tl", "tr", "br", "bl"))
    assert kinds(model.graph) == kinds(imported(tiny()).graph)
    np.testing.assert_allclose(corners_of(model.graph), np.ravel([tl, bl, br, tr]), atol=1e-4)


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"normalize": "caffe"}, "--normalize"),
        ({"mean": (1, 2)}, "--mean"),
        ({"mean": (float("nan"),)}, "--mean"),
        ({"std": (0,)}, "--std"),
        ({"corner_order": ("tl", "tl", "br", "tr")}, "--corner-order"),
        ({"size": (0, 10)}, "--size"),
    ],
)
def test_a_wrong_option_names_its_flag(options, flag):
    with pytest.raises(InputError, match=flag):
        ModelOptions(**options)


def test_a_faulty_rewrite_is_caught_against_the_source(imported, monkeypatch):
    def drop_bias(draft, node):
        if folded := folding.fold_residual(draft, node):
            conv = replace(folded.op, bias=folded.op.bias + 0.5)
            return draft.add(conv, draft.sources(folded), node.shape)

    monkeypatch.setattr(passes, "LOCAL", [drop_bias, *passes.LOCAL])
    with pytest.raises(ModelError, match="differ from the source model's"):
        imported(tiny())


def test_names_in_the_file_leave_no_trace(imported, tmp_path):
    def hostile(name):
        return f'{name}*/ "; $(x) <b>\n\x1b[0m'

    source = tiny()
    for node in source.graph.node:
        node.name = hostile(node.output[0])
        node.input[:], node.output[:] = [*map(hostile, node.input)], [*map(hostile, node.output)]
    for value in (*source.graph.input, *source.graph.output, *source.graph.initializer):
        value.name = hostile(value.name)
    save_graph(imported(source).graph, tmp_path / "hostile")
    save_graph(imported(tiny()).graph, tmp_path / "plain")
    assert (tmp_path / "hostile").read_bytes() == (tmp_path / "plain").read_bytes()


@pytest.mark.parametrize(
    ("name", "nodes"),
    [
        ("ldrnet035_torch", 55),
        ("ldrnet035_keras", 55),
        ("ldrnet100_keras", 55),
        ("ldrnet035_fusion", 60),
    ],
)
def test_trained_ldrnets_lose_the_papers_border_branch(shared, name, nodes):
    summary = import_model(shared / "models" / f"{name}.onnx").summary
    assert summary.pruned_parameters == 670_251 - 424_299
    assert summary.nodes == nodes
    assert summary.largest_difference < 2e-5


@pytest.mark.parametrize("normalize", ["symmetric", "imagenet", "raw"])
@pytest.mark.parametrize("name", ["ldrnet035_torch", "ldrnet035_fusion"])
def test_heads_are_recognised_under_a_wrong_normalisation(shared, name, normalize):
    model = import_model(shared / "models" / f"{name}.onnx", ModelOptions(normalize=normalize))
    assert model.summary.heads == ["corners:8", "borders:192", "class:2"]


@pytest.mark.parametrize("name", ["ldrnet035_keras", "ldrnet100_keras", "ldrnet035_fusion"])
def test_trained_weights_show_where_fewer_border_points_end(imported, shared, name):
    source = onnx.load(shared / "models" / f"{name}.onnx")
    columns = [
        *range(8),
        *(8 + 4 * n + axis for n in range(48) for axis in (0, 1)),
        *[200, 201] * 5,
    ]
    body = "y = Gather<axis=1>(output_1, columns)"
    model = imported(with_outputs(source, body, ["y"], columns=columns))
    assert model.summary.heads == ["corners:8", "borders:96", "class:10"]


def test_the_trained_unet(shared):
    summary = import_model(shared / "models/unet.onnx").summary
    assert summary.kind == "mask"
    assert summary.operators == {
        "conv": 23,
        "pool_max": 4,
        "depth_to_space": 4,
        "concat": 4,
        "sigmoid": 1,
    }


def test_doccornernet(shared):
    options = ModelOptions(normalize="imagenet", corner_order=("tl", "tr", "br", "bl"))
    model = import_model(shared / "models/doccornernet_lean.onnx", options)
    assert model.graph.class_heads == (1,)
    assert model.summary.nodes <= 93
    assert model.summary.operators["silu"] == 4
    assert "transpose" not in model.summary.operators
