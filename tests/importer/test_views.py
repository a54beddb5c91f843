import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.importer.building import after_stem


def test_transposes_around_arithmetic_cancel():
    body = """a = Transpose<perm=[0, 2, 3, 1]>(x0)
              b = Mul(normal_8, a)
              c = Softmax<axis=-1>(b)
              d = Concat<axis=3>(c, a)
              e = Pad(d, pads)
              f = Transpose<perm=[0, 3, 1, 2]>(e)
              y = Conv(f, normal_4x16x3x3)"""
    assert after_stem(body, pads=[0, 1, 1, 0, 0, 1, 1, 0]) == ["mul", "softmax", "concat", "conv"]


def test_flattening_nhwc_reorders_weights_and_not_values():
    body = "a = Transpose<perm=[0, 2, 3, 1]>(x0)\n b = Flatten(a)\n y = MatMul(b, normal_960x4)"
    assert after_stem(body) == ["reshape", "conv"]


def test_upsampling_by_reshape_and_tile_is_one_resize():
    body = "a = Reshape(x0, split)\n b = Tile(a, twice)\n c = Mul(b, ones)\n y = Reshape(c, whole)"
    constants = {"split": [1, 8, 12, 1, 10, 1], "twice": [1, 1, 1, 2, 1, 1], "ones": [1.0, 1.0]}
    assert after_stem(body, whole=[1, 8, 24, 20], **constants) == ["resize"]


def test_an_expanded_gate_is_broadcast_and_not_copied():
    body = "a = GlobalAveragePool(x0)\n s = Shape(x0)\n b = Expand(a, s)\n y = Mul(b, x0)"
    assert after_stem(body) == ["reduce_mean", "mul"]


def test_a_channel_shuffle_merges_into_the_next_layer():
    body = """a = Reshape(x0, groups)
              b = Transpose<perm=[0, 2, 1, 3, 4]>(a)
              c = Reshape(b, whole)
              y = Conv(c, normal_4x8x1x1)"""
    assert after_stem(body, groups=[1, 2, 4, 12, 10], whole=[1, 8, 12, 10]) == ["conv"]


def test_an_image_that_is_flattened_and_restored_is_an_image_again():
    body = """a = Reshape(x0, groups)
              b = Softmax(a)
              c = Reshape(b, whole)
              d = Mul(c, normal_8x1x1)
              y = Slice(d, starts, ends)"""
    constants = {"groups": [1, 2, -1], "whole": [1, 8, 12, 10], "ends": [1, 8, 11, 9]}
    found = after_stem(body, starts=[0, 0, 1, 1], **constants)
    assert found == ["reshape", "softmax", "reshape", "mul", "slice"]


def test_a_view_that_is_read_twice_is_moved_once():
    body = 'a = DepthToSpace<blocksize=2, mode="CRD">(x0)\n y = LeakyRelu(a)'
    assert after_stem(body) == ["depth_to_space", "mul", "max"]


def test_shape_arithmetic_branches_and_casts_of_constants_are_worked_out():
    body = """s = Shape<start=1, end=2>(x0)
              eight = Constant<value_ints=[8]>()
              wide = Equal(s, eight)
              a = If<then_branch = t () => (float[] u) { u = Abs(x0) },
                     else_branch = e () => (float[] v) { v = Exp(x0) }>(wide)
              factor = CastLike(eight, x0)
              y = Mul(a, factor)"""
    assert after_stem(body) == ["abs", "mul"]


def test_tensorflows_space_to_batch_is_a_dilation():
    body = """a = Reshape(x0, split)
              b = Transpose<perm=[2, 4, 0, 1, 3]>(a)
              c = Reshape(b, batch)
              d = Conv(c, normal_2x8x3x3)
              e = Reshape(d, phases)
              f = Transpose<perm=[2, 3, 0, 4, 1]>(e)
              y = Reshape(f, whole)"""
    shapes = {"split": [8, 6, 2, 5, 2], "batch": [4, 8, 6, 5], "phases": [2, 2, 2, 4, 3]}
    assert after_stem(body, whole=[1, 2, 8, 6], **shapes) == ["conv", "reshape"]


def test_a_sequence_of_chunks_is_sliced_directly():
    body = "a = SplitToSequence<axis=1>(x0, width)\n y = SequenceAt(a, index)"
    assert after_stem(body, width=4, index=1) == []


def test_space_to_depth_becomes_three_axis_transposes():
    assert set(after_stem("y = SpaceToDepth<blocksize=2>(x0)")) == {"reshape", "transpose"}


@st.composite
def movements(draw):
    """Text and constants for some layout operators in a row, then one that computes."""
    shape, lines, constants = [1, 8, 12, 10], [], {}
    steps = draw(st.lists(st.sampled_from(["move", "shape", "cut", "pick", "tile"]), max_size=4))
    for number, step in enumerate(steps):
        axis, source, name = draw(st.integers(0, len(shape) - 1)), f"x{number}", f"k{number}"
        if step == "move":
            order = draw(st.permutations(range(len(shape))))
            call, shape = f"Transpose<perm={order}>({source})", [shape[n] for n in order]
        elif step == "shape":
            rest, shape = math.prod(shape), []
            for _ in range(draw(st.integers(0, 4))):
                shape.append(draw(st.sampled_from([n for n in range(1, 13) if rest % n == 0])))
                rest //= shape[-1]
            constants[name] = shape = [*shape, rest]
            call = f"Reshape({source}, {name})"
        elif step == "cut":
            start, stride = draw(st.integers(0, shape[axis] - 1)), draw(st.sampled_from([1, 2, -1]))
            values = {"a": start, "b": 9999 * stride, "c": axis, "d": stride}
            constants |= {name + key: [value] for key, value in values.items()}
            call = f"Slice({source}, {name}a, {name}b, {name}c, {name}d)"
            shape = [*shape[:axis], len(range(shape[axis])[start::stride]), *shape[axis + 1 :]]
        elif step == "pick":
            constants[name] = draw(
                st.lists(st.integers(0, shape[axis] - 1), min_size=1, max_size=3)
            )
            call = f"Gather<axis={axis}>({source}, {name})"
            shape = [*shape[:axis], len(constants[name]), *shape[axis + 1 :]]
        else:
            constants[name] = [1 + (n == axis) for n in range(len(shape))]
            call, shape = f"Tile({source}, {name})", np.multiply(shape, constants[name]).tolist()
        lines.append(f"x{number + 1} = {call}")

    axis, last = draw(st.integers(0, len(shape) - 1)), f"x{len(steps)}"
    endings = [
        f"Softmax<axis={axis}>({last})",
        f"ReduceMax<axes=[{axis}]>({last})",
        f"Concat<axis={axis}>({last}, {last})",
        f"Add({last}, normal3_{shape[axis]}{'x1' * (len(shape) - 1 - axis)})",
        f"MatMul({last}, normal3_{shape[-1]}x3)",
    ]
    return "\n".join([*lines, f"z = {draw(st.sampled_from(endings))}", "y = Erf(z)"]), constants


@settings(max_examples=200)
@given(movements())
def test_any_movement_gives_the_source_models_values(movement):
    body, constants = movement
    assert "erf" in after_stem(body, opset=17, **constants)


@pytest.mark.parametrize(
    ("body", "indices"),
    [
        ("t = Transpose<perm=[1,0]>(v)\n y = GatherND(t, i)", [[2], [3], [0], [-1], [2]]),
        ("y = GatherND(v, i)", [[0, 5], [0, 1], [0, 2]]),
        ("y = GatherElements<axis=1>(v, i)", [[6, 7, 0, -3]]),
    ],
)
def test_indexing_by_constant_lists(body, indices):
    pooled = "p = GlobalAveragePool(x0)\n v = Flatten(p)\n"
    assert after_stem(pooled + body, i=indices) == ["reduce_mean"]
