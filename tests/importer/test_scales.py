"""Presence, classes, masks and corners mean the same, on whichever scale a model gives them."""

import numpy as np
import pytest
from scipy.special import expit, softmax

from ldrdeploy.core.errors import InputError, ModelError
from ldrdeploy.graph import reference
from ldrdeploy.importer import ModelOptions
from ldrdeploy.importer.probing import PAGES, page_masks, probe_images
from ldrdeploy.locate import Document
from tests.importer.building import kinds, parse, pixels, run_source, tiny, with_outputs

HEIGHT, WIDTH = 24, 32
IMAGES = probe_images(HEIGHT, WIDTH)
PAGE, EMPTY = IMAGES[0], IMAGES[len(PAGES)]
SQUARE = [0.2, 0.2, 0.2, 0.8, 0.8, 0.8, 0.8, 0.2]
NUMBERS = {"one": 1.0, "half": 0.5, "six": 6.0, "full": 255.0, "hundred": 100.0, "zero": 0.0}
NUMBERS |= {"least": 1e-6, "most": 1 - 1e-6, "second": [1], "third": [2]}

# Both models go by brightness: `z` is a logit of "document", and `pair` has one for each class.
VECTORS = """light = ReduceMean(image)
             flat = Flatten(light)
             corners = Gemm(flat, slope, square)
             z = Gemm(flat, gain, offset)
             pair = Gemm(flat, gains, offsets)
             p = Sigmoid(z)
          """
MAPS = """z = Conv(image, gain, offset)
          pair = Conv(image, gains, offsets)
          p = Sigmoid(z)
       """


def vector_model(ending, outputs=("corners", "y"), **constants):
    weights = {"slope": np.full((1, 8), 0.01), "square": SQUARE, "gain": [[20.0]], "offset": [-6.0]}
    weights |= {"gains": [[-10.0, 10]], "offsets": [3.0, -3], **NUMBERS, **constants}
    return parse(VECTORS + ending, shape=(1, 3, HEIGHT, WIDTH), outputs=outputs, **weights)


def map_model(ending, **constants):
    gain = np.full((1, 3, 1, 1), 8.0)
    weights = {"gain": gain, "offset": [-14.0], "gains": np.vstack([-gain, gain]) / 2}
    weights |= {"offsets": [7.0, -7], **NUMBERS, **constants}
    return parse(MAPS + ending, shape=(1, 3, HEIGHT, WIDTH), **weights)


def document(model, rgb):
    return Document.of(reference.outputs(model.graph, rgb), model.graph.class_heads)


@pytest.mark.parametrize(
    "ending",
    [
        "y = Identity(z)",
        "y = Identity(p)",
        "y = Clip(p, least, most)",
        "y = Mul(p, hundred)",
        "y = Log(p)",
        "a = Neg(z)\n b = Softplus(a)\n y = Neg(b)",
        "a = Neg(z)\n b = Sigmoid(a)\n y = Sub(one, b)",
        "a = Exp(z)\n b = Add(a, one)\n y = Div(a, b)",
        "a = Mul(z, half)\n y = Tanh(a)",
        "y = Mean(p, p)",
        "y = Identity(pair)",
        "y = Softmax(pair)",
        "y = LogSoftmax(pair)",
        "y = Sigmoid(both)",
        "a = LogSoftmax(pair)\n y = Exp(a)",
        "a = Softmax(pair)\n y = Mul(a, hundred)",
        "a = Sub(one, p)\n y = Concat<axis=1>(a, p)",
        "a = Softmax(pair)\n y = Slice(a, second, third, second)",
        "a = LogSoftmax(pair)\n y = Slice(a, second, third, second)",
    ],
)
@pytest.mark.parametrize("fused", [False, True])
def test_confidence_is_the_models_own_probability(imported, ending, fused):
    ending = f"both = Add(pair, pair)\n {ending}\n joined = Concat<axis=1>(corners, y)"
    model = imported(vector_model(ending, ["joined"] if fused else ["corners", "y"]))
    for rgb, present in ((PAGE, True), (EMPTY, False)):
        found = document(model, rgb)
        assert found.present == present
        assert found.confidence == pytest.approx(expit(20 * rgb.mean() / 255 - 6), abs=1e-5)


def test_a_layer_that_was_trained_to_give_0_and_1_is_a_probability(imported):
    model = imported(vector_model("y = Gemm(flat, a, b)", a=[[1.3]], b=[-0.1]))
    assert not document(model, EMPTY).present
    assert document(model, PAGE).confidence == pytest.approx(1.3 * PAGE.mean() / 255 - 0.1)


@pytest.mark.parametrize(
    "ending",
    ["y = MatMul(a, documents)", "b = Slice(a, second, fourth, second)\n y = ReduceSum(b)"],
)
def test_a_sum_of_classes_is_a_probability_even_if_the_model_is_never_sure(imported, ending):
    body = f"three = Gemm(flat, normal_1x3, normal_3)\n a = Softmax(three)\n {ending}"
    source = vector_model(body, documents=[[0.0], [1], [1]], fourth=[3])
    expected = run_source(source, PAGE)[1].item()
    assert document(imported(source), PAGE).confidence == pytest.approx(expected)


def test_small_logits_stay_logits(imported):
    model = imported(vector_model("y = Gemm(flat, a, b)", a=[[0.3]], b=[0.2]))
    assert document(model, PAGE).scores == pytest.approx([0.3 * PAGE.mean() / 255 + 0.2])


def test_a_probability_of_exactly_0_or_1_gives_a_finite_score(imported):
    model = imported(vector_model("y = HardSigmoid<alpha=1.0>(z)"))
    scores = [document(model, rgb).scores[0] for rgb in (EMPTY, PAGE)]
    assert scores == pytest.approx([-16.118, 16.118], abs=1e-3)


@pytest.mark.parametrize("outputs", [["corners", "p", "kind", "flag"], ["corners", "all"]])
def test_every_class_head_becomes_logits(imported, outputs):
    ending = """three = Gemm(flat, normal_1x3, normal_3)
                kind = Softmax(three)
                against = Neg(z)
                flag = Sigmoid(against)
                all = Concat<axis=1>(p, kind, flag)"""
    logits = run_source(vector_model(ending, ["z", "three", "against"]), PAGE)
    model = imported(vector_model(ending, outputs))
    assert model.graph.class_heads == (1, 3, 1)
    np.testing.assert_allclose(document(model, PAGE).scores, np.hstack(logits)[0], atol=1e-4)
    assert not {"softmax", "sigmoid", "log"} & set(kinds(model.graph))


def test_a_head_that_seems_to_mean_the_opposite_is_pointed_out(imported):
    ending = """top = ReduceMax(image)
                bottom = ReduceMin(image)
                a = Sub(bottom, top)
                y = Add(a, half)"""
    assert "may not mean" in imported(vector_model(ending, half=0.3)).summary.notes[-1]


@pytest.mark.parametrize(
    "ending",
    [
        "y = Mul(p, full)",
        "y = Mul(p, hundred)",
        "y = Mul(p, six)",
        "y = Log(p)",
        "a = Mul(z, half)\n y = Tanh(a)",
        "a = Exp(z)\n b = Add(a, one)\n c = Div(a, b)\n y = Mul(c, full)",
        "a = Mul(p, full)\n y = Transpose<perm=[0, 2, 3, 1]>(a)",
        "a = Softmax<axis=1>(pair)\n y = Mul(a, full)",
        "y = LogSoftmax<axis=1>(pair)",
        "y = Add(pair, hundred)",
        "y = Neg(pair)",
    ],
)
def test_a_mask_is_the_models_own_probability(imported, ending):
    mask = reference.outputs(imported(map_model(ending)).graph, PAGE)["mask"]
    np.testing.assert_allclose(mask, expit(8 * PAGE.sum(axis=2) / 255 - 14), atol=1e-4)


@pytest.mark.parametrize(
    "ending",
    [
        "y = Relu(z)",
        "y = Softplus(z)",
        "y = Clip(z, zero, six)",
        "a = Mul(p, wider)\n y = Sub(a, stray)",
        "a = Mul(p, wider)\n b = Sub(a, stray)\n y = Mul(b, full)",
    ],
)
def test_a_mask_whose_background_is_near_zero_is_not_taken_for_logits(imported, ending):
    graph = imported(map_model(ending, wider=1.1, stray=0.03)).graph
    on_page, on_empty = (reference.outputs(graph, rgb)["mask"] for rgb in (PAGE, EMPTY))
    assert ((on_page > 0.5) == page_masks(HEIGHT, WIDTH)[0]).all()
    assert 0 <= on_empty.min() <= on_empty.max() < 0.01 and on_page.max() <= 1


def test_the_first_channel_is_the_mask_even_if_it_marks_only_a_part_of_the_pages(imported):
    left_half = np.where(np.arange(WIDTH) < WIDTH / 2, 1.0, 0)
    ending = "a = Mul(p, left_half)\n b = Sub(one, a)\n y = Concat<axis=1>(a, b)"
    assert imported(map_model(ending, left_half=left_half)).summary.heads == ["mask:1", "skip:1"]


def test_stated_channels_of_a_mask_can_be_swapped_without_importing_again(imported):
    model = imported(map_model("y = Identity(pair)"))
    assert model.other_masks() == ["mask:1,skip:1"]
    mask = reference.outputs(model.adapted(ModelOptions(heads="mask:1,skip:1")), PAGE)["mask"]
    pair = run_source(map_model("y = Identity(pair)"), PAGE)[0][0]
    np.testing.assert_allclose(mask, softmax(pair, axis=0)[0], atol=1e-5)


def in_units(source, names, factors, term):
    """`source` with each of these outputs, whose widths they map to, in other units."""
    body = "".join(f"{n}1 = Mul({n}, {n}_f)\n {n}2 = Add({n}1, {n}_t)\n" for n in names)
    constants = {f"{n}_f": np.resize(factors, width) for n, width in names.items()}
    constants |= {f"{n}_t": term for n in names}
    return with_outputs(source, body, [*(f"{n}2" for n in names), "class0"], **constants)


@pytest.mark.parametrize("stated", [False, True])
@pytest.mark.parametrize(
    ("units", "factors", "term"),
    [("fraction", 1.0, 0.0), ("pixels", [48.0, 32], 0.0), ("symmetric", 2.0, -1.0)],
)
@pytest.mark.parametrize("classes", [2, 11])
def test_corners_become_fractions_at_no_cost(imported, units, factors, term, stated, classes):
    def plain():
        return tiny((48, 32), points=40, classes=[classes])

    source = in_units(plain(), {"corners": 8, "borders": 72}, factors, term)
    order = {"corner_order": ("bl", "tl", "tr", "br")}
    model = imported(source, corner_units=units if stated else None, **order)
    expected, rgb = imported(plain(), **order).graph, pixels(32, 48)
    assert model.options.corner_units == units
    assert model.summary.heads == ["corners:8", "borders:72", f"class:{classes}"]
    assert kinds(model.graph) == kinds(expected)
    found, wanted = (reference.outputs(graph, rgb)["corners"] for graph in (model.graph, expected))
    np.testing.assert_allclose(found, wanted, atol=1e-5)


def test_many_classes_beside_corners_in_pixels_are_not_taken_for_points(imported):
    source = in_units(tiny(points=4, classes=[16]), {"corners": 8}, 32.0, 0.0)
    assert imported(source).summary.heads == ["corners:8", "class:16"]


def test_stated_units_are_obeyed_and_doubted(imported):
    model = imported(vector_model("y = Identity(z)"), corner_units="symmetric")
    assert document(model, EMPTY).corners[0] == pytest.approx([0.6, 0.6], abs=0.01)
    assert "look like --corner-units fraction" in model.summary.notes[0]


def test_pixels_are_recognised_where_the_model_only_points_at_the_middle(imported):
    source = vector_model("", ["corners"], square=[15.0, 12, 16, 13, 17, 12, 16, 11])
    assert imported(source).options.corner_units == "pixels"


def test_units_that_cannot_be_told_are_said_to_be_assumed(imported):
    model = imported(vector_model("", ["corners"], square=np.zeros(8)))
    assert model.options.corner_units == "fraction"
    assert "assumed to be fractions" in model.summary.notes[0]


def test_corners_in_units_that_have_no_name_are_refused(imported):
    with pytest.raises(ModelError, match=r"from 0 to about 1000 across.*32x24 input"):
        imported(vector_model("", ["corners"], square=np.multiply(SQUARE, 1000)))
    with pytest.raises(InputError, match="choose one of fraction, pixels, symmetric"):
        ModelOptions(corner_units="percent")
