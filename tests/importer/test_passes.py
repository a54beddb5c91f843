import numpy as np
import pytest

from tests.importer.building import after_stem, kinds, parse, simplified

CONV = "c = Conv<pads=[1, 1, 1, 1]>(x0, normal_8x8x3x3)\n"
NORM = "BatchNormalization({}, normal4_8, normal5_8, normal6_8, positive_8)"
NUMBERS = {"zero": 0.0, "three": 3.0, "six": 6.0, "sixth": 1 / 6, "less": -2.0}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"a = {NORM.format('c')}\n y = Clip(a, zero, six)", "conv"),
        ("a = Add(normal_8x1x1, c)\n b = Max(a, zero)\n y = Min(six, b)", "conv"),
        ("a = Add(x0, c)\n y = Relu(a)", "conv"),
        ("a = Add(c, x0)\n y = Add(a, three)", "conv"),
        ("y = HardSigmoid(c)", "conv"),
        ("a = Add(c, three)\n b = Clip(a, zero, six)\n y = Div(b, six)", "conv"),
        ("a = Relu(c)\n y = Mul(a, positive_8x1x1)", "conv"),
        ("a = Relu(c)\n y = Mul(a, less)", "conv mul"),
        ("a = Clip(c, zero, six)\n y = Mul(a, positive_8x1x1)", "conv mul"),
        ("a = Relu(c)\n y = Add(a, three)", "conv add"),
        ("a = Relu(c)\n y = Add(a, x0)", "conv add"),
        ("a = Add(c, x0)\n y = Mul(a, three)", "conv mul"),
        ("a = Relu(c)\n y = Sub(a, c)", "conv clip sub"),
        ("y = Add(c, c)", "conv add"),
    ],
)
def test_folding_backwards(body, expected):
    assert after_stem(CONV + body, **NUMBERS) == expected.split()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"a = {NORM.format('x0')}\n y = Conv<group=2>(a, normal_6x4x3x3)", "conv"),
        ("a = Add(x0, three)\n y = Conv<pads=[1, 1, 1, 1]>(a, normal_4x8x3x3)", "add conv"),
        ("a = Pad(x0, pads)\n y = Conv<pads=[1, 0, 0, 0]>(a, normal_4x8x3x3)", "conv"),
        ("a = Pad(x0, pads, three)\n y = Conv(a, normal_4x8x3x3)", "pad conv"),
    ],
)
def test_folding_forwards(body, expected):
    assert after_stem(body, pads=[0, 0, 0, 1, 0, 0, 2, 1], **NUMBERS) == expected.split()


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("a = Sigmoid(c)\n y = Mul(a, c)", "silu"),
        ("a = HardSigmoid<alpha=0.16666667>(c)\n y = Mul(c, a)", "hard_swish"),
        (
            "a = Add(c, three)\n b = Clip(a, zero, six)\n d = Mul(c, b)\n y = Div(d, six)",
            "hard_swish",
        ),
        (
            "a = Add(three, c)\n b = Clip(a, zero, six)\n d = Mul(b, sixth)\n y = Mul(d, c)",
            "hard_swish",
        ),
        ("a = HardSigmoid(c)\n y = Mul(c, a)", "mul add clip mul"),
    ],
)
def test_gated_activations_are_told_by_their_values(body, expected):
    assert after_stem(CONV + body, **NUMBERS) == ["conv", *expected.split()]


def test_a_transposed_convolution_takes_in_batch_norm_and_relu():
    body = f"""c = ConvTranspose<strides=[2, 2], pads=[1, 1, 1, 1]>(x0, normal_8x8x4x4)
               a = {NORM.format("c")}
               y = Relu(a)"""
    assert after_stem(body) == ["conv", "depth_to_space", "slice"]


@pytest.mark.parametrize(("middle", "expected"), [(16, ["conv"]), (2, ["conv", "conv"])])
def test_linear_layers_merge_only_where_that_saves_work(middle, expected):
    body = (
        f"a = Conv(x0, normal_{middle}x8x1x1, normal_{middle})\n y = Conv(a, normal_8x{middle}x3x3)"
    )
    assert after_stem(body) == expected


def test_a_slice_of_channels_narrows_the_layer_before():
    body = CONV + "a = Add(c, x0)\n b = Erf(a)\n y = Gather<axis=1>(b, wanted)"
    assert after_stem(body, wanted=[2, 4]) == ["slice", "conv", "erf"]


def test_feature_fusion_becomes_one_dense_layer():
    body = """a = GlobalMaxPool(x0)
              b = Reshape(a, column)
              c = Resize<mode="linear">(b, "", scales)
              d = Flatten(c)
              e = Mul(d, tenth)
              f = Conv(x0, normal_64x8x1x1)
              g = GlobalAveragePool(f)
              h = Flatten(g)
              i = Add(h, e)
              y = MatMul(i, normal_64x4)"""
    found = after_stem(body, column=[1, 1, 8, 1], scales=[1.0, 1, 8, 1], tenth=0.1)
    assert sorted(found[:3]) == ["conv", "reduce_max", "reduce_mean"]
    assert found[3:] == ["concat", "conv"]


def test_context_that_softmax_would_ignore_is_never_computed():
    body = """a = GlobalAveragePool(x0)
              b = Tile(a, repeats)
              c = Concat<axis=1>(x0, b)
              d = Conv(c, normal_4x16x1x1, normal_4)
              y = Softmax<axis=%d>(d)"""
    assert after_stem(body % 3, repeats=[1, 1, 12, 10]) == ["conv", "softmax"]
    assert "reduce_mean" in after_stem(body % 1, repeats=[1, 1, 12, 10])


def test_equal_nodes_are_computed_once():
    assert after_stem("a = Erf(x0)\n b = Erf(x0)\n y = Mul(a, b)") == ["erf", "mul"]


def test_normalisation_inside_the_model_joins_the_input():
    body = """a = Sub(image, mean)
              b = Div(a, positive_3)
              c = Gather<axis=3>(b, bgr)
              d = Transpose<perm=[0, 3, 1, 2]>(c)
              y = Conv<pads=[1, 1, 1, 1]>(d, normal_8x3x3x3)"""
    graph = simplified(parse(body, shape=(1, 12, 10, 3), mean=[0.2, 0.4, 0.6], bgr=[2, 1, 0]))
    assert kinds(graph) == ["conv"]
    np.testing.assert_allclose(graph.input.op.mean, [51, 102, 153], atol=1e-3)
