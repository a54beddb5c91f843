"""Each case asserts the nodes that it becomes; `simplified` checks the numbers."""

import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from ldrdeploy.core.errors import ModelError
from ldrdeploy.graph.runtime import onnxruntime
from ldrdeploy.importer import import_model
from ldrdeploy.importer.operators import OPERATORS
from ldrdeploy.importer.source_model import prepare
from tests.importer.building import after_stem, parse, pixels, run_source, tiny, with_outputs


def pairs(low, high):
    return st.lists(st.integers(low, high), min_size=2, max_size=2)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Abs(x0)", "abs"),
        ("y = Neg(x0)", "mul"),
        ("y = Erf(x0)", "erf"),
        ("a = Exp(x0)\n b = Sqrt(a)\n y = Log(b)", "exp sqrt log"),
        ("a = Exp(x0)\n y = Reciprocal(a)", "exp div"),
        ("y = LeakyRelu<alpha=0.1>(x0)", "mul max"),
        ("y = PRelu(x0, positive_8x1x1)", "clip clip mul add"),
        ("y = Elu<alpha=0.5>(x0)", "clip clip exp add mul add"),
        ("y = Selu(x0)", "clip clip exp add mul add mul"),
        ("y = Softsign(x0)", "abs add div"),
        ("y = Softplus(x0)", "clip abs mul exp add log add"),
        ("y = Mish(x0)", "clip abs mul exp add log add tanh mul"),
        ("y = HardSigmoid(x0)", "mul add clip"),
        ("y = HardSwish(x0)", "hard_swish"),
        ("y = Sub(normal_8x1x1, x0)", "mul add"),
        ("y = Div(x0, positive_12x10)", "mul"),
        ("y = Max(normal_10, normal_8x1x1, x0)", "max max"),
        ("a = Abs(x0)\n y = Mean(x0, a, x0)", "abs add add mul"),
        ("a = Dropout(x0)\n b = Cast<to=1>(a)\n y = Identity(b)", ""),
        ("y = GlobalMaxPool(x0)", "reduce_max"),
        ("y = AveragePool<kernel_shape=[12, 10]>(x0)", "reduce_mean"),
        ("y = Softmax<axis=1>(x0)", "softmax"),
        ("y = LogSoftmax<axis=2>(x0)", "reduce_max sub exp reduce_sum log sub"),
        (
            "a = Flatten(x0)\n y = Gemm<alpha=2.0, beta=0.5>(a, normal_960x5, normal_5)",
            "reshape conv",
        ),
        ("a = Flatten(x0)\n y = Gemm<transB=1>(normal_5x960, a)", "reshape conv"),
        ("y = MatMul(x0, normal_10x1)", "mul reduce_sum reshape"),
        ("y = MatMul(x0, normal_10)", "mul reduce_sum reshape"),
        ("y = MatMul(x0, normal_10x11)", "transpose conv transpose"),
        ("y = Concat<axis=3>(x0, normal_1x8x12x2)", "concat"),
        ("y = DepthToSpace<blocksize=2>(x0)", "depth_to_space"),
        ('y = DepthToSpace<blocksize=2, mode="CRD">(x0)', "depth_to_space"),
    ],
)
def test_operator(body, expected):
    assert after_stem(body) == expected.split()


@pytest.mark.parametrize(
    ("body", "opset"),
    [
        ('y = Gelu<approximate="tanh">(x0)', 20),
        ("y = InstanceNormalization(x0, normal_8, normal2_8)", 13),
        ("y = GroupNormalization<num_groups=2>(x0, normal_8, normal2_8)", 21),
        ("y = LayerNormalization<axis=2>(x0, normal_12x10, normal2_12x10)", 17),
        ("y = ReduceL2<axes=[1]>(x0)", 13),
        ("y = ReduceL1<axes=[-1, 1], keepdims=0>(x0)", 13),
        ("y = ReduceSumSquare(x0)", 13),
    ],
)
def test_composite_operator_is_written_in_simple_ones(body, opset):
    assert 1 < len(after_stem(body, opset=opset)) <= 14


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("y = Clip<min=0.0, max=0.5>(x0)", "clip"),
        ("y = Slice<starts=[2, 1], ends=[-1, 99], axes=[2, 3]>(x0)", "slice"),
        ('y = Pad<pads=[0, 0, 1, 2, 0, 0, 0, 1], mode="reflect">(x0)', "pad"),
        ("y = Softmax<axis=2>(x0)", "reshape softmax reshape"),
        ("a, y = Split<axis=2, split=[2, 10]>(x0)", "slice"),
        ("y = Upsample(x0, scales)", "resize"),
        ('y = Upsample<mode="linear">(x0, scales)', "resize"),
    ],
)
def test_opset_9_takes_settings_as_attributes(body, expected):
    assert after_stem(body, opset=9, scales=[1.0, 1, 2, 3]) == expected.split()


@pytest.mark.parametrize("exponent", [0.5, 1.5, 2.0, 3.0, -0.5, -2.0])
def test_powers_become_products_and_roots(exponent):
    assert set(after_stem("a = Exp(x0)\n y = Pow(a, p)", p=exponent)[1:]) <= {"mul", "sqrt", "div"}


@settings(max_examples=40)
@given(
    pairs(1, 5),
    pairs(1, 3),
    pairs(1, 2),
    pairs(0, 2),
    pairs(0, 2),
    st.sampled_from([1, 2, 8]),
    st.sampled_from([None, "SAME_UPPER", "SAME_LOWER", "VALID"]),
)
def test_convolutions(kernel, strides, dilations, before, after, groups, automatic):
    padding = f"pads={before + after}, dilations={dilations}"
    padding = f'auto_pad="{automatic}"' if automatic else padding
    weight = f"normal2_16x{8 // groups}x{kernel[0]}x{kernel[1]}"
    body = f"y = Conv<strides={strides}, group={groups}, {padding}>(x0, {weight})"
    assert after_stem(body)[0] == "conv"


@settings(max_examples=60)
@given(
    pairs(1, 5),
    pairs(1, 3),
    pairs(1, 2),
    pairs(0, 2),
    pairs(0, 2),
    pairs(0, 1),
    st.sampled_from([1, 2, 8]),
    st.sampled_from([None, None, "SAME_UPPER", "SAME_LOWER"]),
)
def test_transposed_convolutions(
    kernel, strides, dilations, before, after, extra, groups, automatic
):
    extra = np.minimum(extra, np.subtract(strides, 1)).tolist()
    padding = f"pads={before + after}, dilations={dilations}, output_padding={extra}"
    if automatic:
        kernel, padding = np.maximum(kernel, strides), f'auto_pad="{automatic}"'
    weight = f"normal2_8x{8 // groups}x{kernel[0]}x{kernel[1]}"
    body = (
        f"y = ConvTranspose<strides={strides}, group={groups}, {padding}>(x0, {weight}, normal_8)"
    )
    found = after_stem(body)
    assert found[0] == "conv"
    assert ("depth_to_space" in found) == (strides[0] == strides[1] > 1)


@settings(max_examples=60)
@given(
    st.booleans(), pairs(2, 4), pairs(1, 3), pairs(0, 1), pairs(0, 1), st.booleans(), st.booleans()
)
def test_pooling(largest, kernel, strides, before, after, ceil, count_padding):
    operator = "MaxPool<" if largest else f"AveragePool<count_include_pad={int(count_padding)}, "
    window = f"kernel_shape={kernel}, strides={strides}, pads={before + after}"
    body = f"a = {operator}{window}, ceil_mode={int(ceil)}>(x0)\n y = Abs(a)"
    assert after_stem(body, opset=19)[
        int(not largest and count_padding and any(before + after))
    ] == ("pool_max" if largest else "pool_mean")


@settings(max_examples=60)
@given(
    st.sampled_from(["nearest", "linear"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"]),
    st.sampled_from([12, 24, 48]),
    st.sampled_from([10, 20, 40, 16]),
)
def test_resizing(mode, coordinates, rounding, height, width):
    assume((height, width) != (12, 10))
    method = (
        f'mode="{mode}", coordinate_transformation_mode="{coordinates}", nearest_mode="{rounding}"'
    )
    body = f'y = Resize<{method}>(x0, "", "", sizes)'
    assert after_stem(body, sizes=[1, 8, height, width]) == ["resize"]


@pytest.mark.parametrize("size", [[1, 1], [1, 7], [5, 1]])
@pytest.mark.parametrize("mode", ["linear", "nearest"])
def test_pytorch_half_pixel_fills_a_length_of_one_from_the_first_position(mode, size):
    method = f'mode="{mode}", coordinate_transformation_mode="pytorch_half_pixel"'
    assert "slice" in after_stem(f'y = Resize<{method}>(x0, "", "", sizes)', sizes=[1, 8, *size])


@pytest.mark.parametrize(
    ("mode", "order"), [("DCR", (2, 4, 0, 1, 3)), ("CRD", (0, 2, 4, 1, 3))], ids=str
)
def test_space_to_depth_in_the_model_that_results_are_checked_against(mode, order):
    body = f'y = SpaceToDepth<blocksize=2, mode="{mode}">(image)'
    rgb = pixels(12, 10)
    (actual,) = run_source(prepare(parse(body, opset=28), None).model, rgb)
    expected = rgb.transpose(2, 0, 1).reshape(3, 6, 2, 5, 2).transpose(order).reshape(1, 12, 6, 5)
    np.testing.assert_allclose(actual, expected / 255, rtol=1e-6)


@pytest.mark.parametrize(
    ("ending", "outputs"),
    [
        ("", ("corners", "rest")),
        ("p = Softmax(rest)", ("p", "corners")),
        ("p = Sigmoid(rest)\n y = Concat<axis=1>(corners, p)", ("y",)),
    ],
)
def test_an_empty_slice_is_dropped(ending, outputs, tmp_path):
    body = f"rest = Slice(corners, start, end, axis)\n {ending}"
    model = with_outputs(tiny(), body, outputs, start=[8], end=[999], axis=[1])
    onnx.save(model, tmp_path / "model.onnx")
    assert import_model(tmp_path / "model.onnx").summary.heads == ["corners:8"]


@pytest.mark.parametrize("level", ["BASIC", "EXTENDED", "ALL"])
def test_a_model_that_onnx_runtime_has_optimised(level, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = getattr(
        onnxruntime.GraphOptimizationLevel, f"ORT_ENABLE_{level}"
    )
    options.optimized_model_filepath = path = str(tmp_path / "optimised.onnx")
    onnxruntime.InferenceSession(tiny().SerializeToString(), options)
    if level == "BASIC":  # This level writes only standard operators.
        assert import_model(path).summary.kind == "corners"
        return
    with pytest.raises(
        ModelError, match=r"ONNX Runtime has optimised it.*Conv.*as it was exported"
    ):
        import_model(path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("k = Gather(huge, beyond)\n y = Mul(x, k)", "Gather.*constant that is invalid"),
        ("a = Mul(x, huge)\n b = Mul(a, huge)\n y = Sigmoid(b)", "weights overflow"),
    ],
)
def test_libraries_print_nothing_of_their_own(body, message, tmp_path, capfd):
    model = parse(f"x = Conv(image, normal_1x3x1x1)\n {body}", huge=[1e30], beyond=[3])
    onnx.save(model, tmp_path / "model.onnx")
    with pytest.raises(ModelError, match=message):
        import_model(tmp_path / "model.onnx")
    assert capfd.readouterr() == ("", "")


def test_the_manual_lists_exactly_the_operators():
    manual = (Path(__file__).parents[2] / "docs/operators.md").read_text()
    rows = manual.partition("| kind | operators |")[2].partition("\n\n")[0]
    assert set(re.findall(r"\b[A-Z]\w+", rows)) == set(OPERATORS)


def test_one_dimensional_layers_run_on_a_row():
    body = """a = ReduceMean(x0, axes)
              b = Squeeze(a, axes)
              c = Conv<pads=[2, 1], strides=[2]>(b, normal_4x8x3)
              d = MaxPool<kernel_shape=[2]>(c)
              y = Relu(d)"""
    assert after_stem(body, axes=[2]) == ["reduce_mean", "conv", "pool_max", "clip", "reshape"]


@pytest.mark.parametrize(
    "pads", [[0, 1, 0, 0, 0, 1, 0, 0], [0, 1, 1, 2, 0, 0, 3, 0], [0, 0, -1, 2, 0, 0, 1, -1]]
)
def test_padding_of_channels_and_negative_padding(pads):
    assert "pad" in after_stem("y = Pad(x0, pads, value)", pads=pads, value=1.5)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        (
            "a = Sin(x0)\n y = Floor(a)",
            r"no target can compile Floor \(node 'y'\), Sin \(node 'a'\)",
        ),
        ("y = Floor(x0)", "leave such post-processing to the app"),
        ("a = Floor(x0)\n y = Conv(a, normal_2x8x1x1)", "Floor.*Layers depend on these"),
        ("a, y = MaxPool<kernel_shape=[2, 2]>(x0)", "MaxPool.*only its first output"),
        ('y = Resize<mode="cubic">(x0, "", scales)', r"Resize \(node 'y'\).*nearest and linear"),
        ("y = MatMul(x0, x0)", "MatMul.*does not fit its inputs.*cannot be multiplied"),
        ("y = Cast<to=7>(x0)", "Cast.*INT64"),
        ("y = Pow(x0, x0)", "Pow.*must be constant"),
        ("y = Add(x0, normal_7)", "Add.*does not fit its inputs"),
    ],
)
def test_what_cannot_be_compiled_is_named_with_its_node(body, message):
    with pytest.raises(ModelError, match=message):
        after_stem(body, scales=[1.0, 1, 2, 2])
