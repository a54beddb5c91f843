import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from onnx import numpy_helper

from ldrdeploy.core.errors import InputError, ModelError
from ldrdeploy.graph import reference
from tests.importer.building import STEM, kinds, parse, pixels, run_source, tiny, with_outputs

FEATURES = 32


def outputs_of(model):
    return reference.outputs(model.graph, pixels())


def assert_same(model, corners, scores):
    results = outputs_of(model)
    np.testing.assert_allclose(results["corners"], np.ravel(corners), atol=1e-4)
    np.testing.assert_allclose(results["scores"], np.ravel(scores), atol=1e-4)


def untrained(model, spread=1):
    """`model` with random heads, whose values show nothing."""
    heads = {name for node in model.graph.node if node.op_type == "Gemm" for name in node.input}
    random = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        if tensor.name in heads:
            values = random.normal(0, spread, tensor.dims).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    return model


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(2, 60), st.integers(1, 40), st.booleans())
def test_borders_are_pruned_for_any_count_of_points_and_classes(imported, per_edge, classes, fused):
    source = tiny(points=4 * per_edge, classes=[classes], fused=fused)
    values = np.concatenate(run_source(source, pixels()), axis=1)[0]
    model = imported(source)
    borders = 8 * (per_edge - 1)
    assert model.summary.heads == ["corners:8", f"borders:{borders}", f"class:{classes}"]
    assert model.summary.pruned_parameters == borders * (FEATURES + 1)
    assert model.graph.class_heads == (classes,)
    assert_same(model, values[:8], values[-classes:])


@pytest.mark.parametrize(
    ("body", "outputs"),
    [
        ("", ["class0", "borders", "corners"]),
        ("logits = Identity(corners)\n corner = Identity(borders)", ["corner", "logits", "class0"]),
        ("y = Concat<axis=1>(corners, borders, class0)", ["y"]),
        ("y = Concat<axis=-1>(class0, corners, borders)", ["y"]),
        ("y = Concat<axis=1>(corners, borders)", ["class0", "y"]),
        ("a = Reshape(corners, pairs)\n b = Reshape(borders, pairs)", ["a", "b", "class0"]),
    ],
)
def test_names_order_and_grouping_of_outputs_do_not_matter(imported, body, outputs):
    corners, _, scores = run_source(tiny(), pixels())
    source = with_outputs(tiny(), body or "unused = Relu(corners)", outputs, pairs=[1, -1, 2])
    model = imported(source)
    assert_same(model, corners, scores)
    assert kinds(model.graph) == kinds(imported(tiny()).graph)


def test_a_sigmoid_on_the_corners_of_a_fused_head_is_kept(imported):
    body = """a, b = Split<axis=1>(output, widths)
              c = Sub(a, half)
              d = Mul(c, four)
              e = Sigmoid(d)
              y = Concat<axis=1>(e, b)"""
    source = with_outputs(tiny(fused=True), body, ["y"], widths=[8, 194], half=0.5, four=4.0)
    (values,) = run_source(source, pixels())[0]
    model = imported(source)
    assert_same(model, values[:8], values[200:])
    assert kinds(model.graph)[-3:] == ["conv", "sigmoid", "conv"]
    assert model.summary.pruned_parameters == 192 * (FEATURES + 1)


@pytest.mark.parametrize("fused", [False, True])
def test_no_class_head(imported, fused):
    model = imported(tiny(classes=[], fused=fused))
    assert list(model.graph.outputs) == ["corners"]
    assert model.graph.class_heads == ()


def test_several_class_heads_are_joined_in_order(imported):
    source = tiny(classes=[2, 16, 5])
    corners, _, *scores = run_source(source, pixels())
    model = imported(source)
    assert model.graph.class_heads == (2, 16, 5)
    assert_same(model, corners, np.concatenate(scores, axis=1))


@pytest.mark.parametrize(("fused", "classes"), [(False, 2), (True, 2), (False, 8), (False, 16)])
def test_an_already_pruned_model_loses_nothing(imported, fused, classes):
    model = imported(tiny(points=4, classes=[classes], fused=fused))
    assert model.summary.heads == ["corners:8", f"class:{classes}"]
    assert model.summary.pruned_parameters == 0


def test_a_presence_probability_becomes_the_logit_that_artifacts_promise(imported):
    corners, _, logit = run_source(tiny(classes=[1]), pixels())
    model = imported(with_outputs(tiny(classes=[1]), "y = Sigmoid(class0)", ["corners", "y"]))
    assert_same(model, corners, logit)
    assert "logit" in model.summary.notes[0]


@pytest.mark.parametrize("fused", [False, True])
def test_the_authors_widths_settle_an_untrained_model(imported, fused):
    model = imported(untrained(tiny(fused=fused)))
    assert model.summary.heads == ["corners:8", "borders:192", "class:2"]


@pytest.mark.parametrize(
    ("shape", "heads", "class_heads"),
    [
        ({"points": 40, "classes": [11], "fused": True}, "corners:8,borders:72,class:11", (11,)),
        ({"points": 4, "classes": [8]}, "corners:8,class:8", (8,)),
        ({"points": 4, "classes": [2, 16]}, "Corners:8, class:2, class:16", (2, 16)),
    ],
)
def test_an_ambiguous_layout_names_the_flag_that_settles_it(imported, shape, heads, class_heads):
    source = untrained(tiny(**shape))
    with pytest.raises(ModelError, match=r"ambiguous.*--heads"):
        imported(source)
    assert imported(source, heads=heads).graph.class_heads == class_heads


def test_three_untrained_heads_are_taken_in_the_authors_form(imported):
    source = untrained(tiny(points=40, classes=[3]), spread=0.005)
    assert imported(source).summary.heads == ["corners:8", "borders:72", "class:3"]


@pytest.mark.parametrize("points", [40, 100])
def test_border_points_that_stray_are_never_taken_for_classes(imported, points):
    stray = np.zeros(2 * points + 2)
    stray[32:-2] = 0.3
    source = with_outputs(tiny(points=points, fused=True), "y = Add(output, d)", ["y"], d=stray)
    if points == 100:
        assert imported(source).graph.class_heads == (2,)
    else:
        with pytest.raises(ModelError, match="ambiguous"):
            imported(source)


def test_corners_that_do_not_lead_a_fused_head_are_not_guessed(imported):
    def source():
        order = [8, 9, *range(8)]
        body = "y = MatMul(output, order)"
        return with_outputs(tiny(points=4, fused=True), body, ["y"], order=np.eye(10)[:, order])

    with pytest.raises(ModelError, match="where the corners begin"):
        imported(source())
    (values,) = run_source(source(), pixels())[0]
    assert_same(imported(source(), heads="class:2,corners:8"), values[2:], values[:2])


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        ("corners:8,class:2", "describes 10 values, but its outputs are 8, 192, 2"),
        ("class:8,borders:192,class:2", "either corners:8 or mask:1"),
        ("mask:1,skip:201", "mixes up maps and vectors"),
        ("corners=8", "each entry is"),
    ],
)
def test_a_wrong_heads_flag_is_refused(imported, heads, message):
    with pytest.raises(InputError, match=message):
        imported(tiny(), heads=heads)


def test_a_classifier_is_not_a_localizer(imported):
    with pytest.raises(ModelError, match="neither the 8 values of four corners nor a mask"):
        imported(with_outputs(tiny(), "y = Softmax(class0)", ["y"]))


def sigmoid(values):
    return 1 / (1 + np.exp(-values))


@pytest.mark.parametrize(
    ("channels", "ending", "probability"),
    [
        (1, "y = Sigmoid(a)", lambda y: y[0, 0]),
        (1, "y = Identity(a)", lambda y: sigmoid(y[0, 0])),
        (1, "b = Sigmoid(a)\n y = Transpose<perm=[0, 2, 3, 1]>(b)", lambda y: y[0, :, :, 0]),
        (1, "b = Sigmoid(a)\n y = Squeeze(b)", lambda y: y),
        (1, "b = Sigmoid(a)\n y = Mean(b, b)", lambda y: y[0, 0]),
        (2, "y = Softmax<axis=1>(a)", lambda y: y[0, 1]),
        (2, "y = Transpose<perm=[0, 2, 3, 1]>(a)", lambda y: sigmoid(y[0, ..., 1] - y[0, ..., 0])),
    ],
)
def test_a_mask_is_the_probability_of_document(imported, channels, ending, probability):
    source = parse(f"{STEM} a = Conv(x0, normal_{channels}x8x1x1)\n {ending}")
    rgb = pixels(12, 10)
    model = imported(source)
    assert kinds(model.graph)[:4] == ["conv", "tanh", "conv", "sigmoid"]
    expected = probability(run_source(source, rgb)[0])
    np.testing.assert_allclose(reference.outputs(model.graph, rgb)["mask"], expected, atol=1e-5)


def test_a_mask_among_several_maps_has_to_be_named(imported):
    source = parse(STEM + "y = Conv(x0, normal_3x8x1x1)")
    with pytest.raises(ModelError, match="which map is the document's mask"):
        imported(source)
    model = imported(source, heads="skip:1,mask:1,skip:1")
    powers = np.exp(run_source(source, rgb := pixels(12, 10))[0][0])
    mask = reference.outputs(model.graph, rgb)["mask"]
    np.testing.assert_allclose(mask, powers[1] / powers.sum(axis=0), atol=1e-5)
