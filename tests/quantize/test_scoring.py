"""The budget measures what the gate measures, and knows what its frames can resolve."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.graph import Graph, Node, Shape, ops
from ldrdeploy.quantize.analysis.probe import FrameStore
from ldrdeploy.quantize.scoring import Answers, Loss, LossMeter, Standing

PAGE = np.float32([[0.2, 0.2], [0.2, 0.8], [0.8, 0.8], [0.8, 0.2]])
NARROWER = PAGE - np.float32([[0, 0], [0, 0], [0.006, 0], [0.006, 0]])
"""Its Jaccard index against `PAGE` is 0.99."""
BUDGET = 0.005
EMPTY, DOCUMENT, FAINT = (0, 0, 0), (200, 0, 0), (110, 0, 0)
ALMOST_A_DOCUMENT, ALMOST_CLASS_2, MARKED = (90, 0, 0), (200, 95, 0), (200, 0, 1)


def model(corners=PAGE, threshold=100, class_threshold=100, marked=None):
    """Reads a frame of one pixel: red tells presence, green the class, and blue picks `marked`."""
    blue = np.zeros((8, 3))
    blue[:, 2] = 0 if marked is None else (marked - corners).ravel()
    layers = {
        "corners": (blue, corners.ravel()),
        "scores": (
            [[0, 0, 0], [1, 0, 0], [1, 1, 0]],
            [0, -threshold, -threshold - class_threshold],
        ),
    }
    nodes = [Node("image", ops.Input(), (), Shape(3, 1, 1))]
    for name, (weight, bias) in layers.items():
        conv = ops.Conv(np.float32(weight)[..., None, None], np.float32(bias))
        nodes.append(Node(name, conv, ("image",), Shape(len(bias), 1, 1)))
    return Graph(tuple(nodes), {"corners": "corners", "scores": "scores"}, (3,))


def loss(graph, pixels, truths=None, exact=None):
    frames = FrameStore(np.uint8(pixels)[:, None, None], 1, 1)
    return LossMeter(Answers(exact or model(), frames), truths, BUDGET).loss(graph)


@pytest.mark.parametrize("labelled", [False, True])
@pytest.mark.parametrize("empty_frames", [0, 180, 2000])
def test_frames_without_a_document_do_not_dilute_the_drop(labelled, empty_frames):
    pixels = [DOCUMENT] * 20 + [EMPTY] * empty_frames
    truths = [PAGE] * 20 + [None] * empty_frames if labelled else None
    found = loss(model(NARROWER), pixels, truths)
    assert found.drop == pytest.approx(0.01, rel=1e-3)
    assert found.standing(BUDGET) == Standing.PROVEN_OVER


def test_empty_masks_do_not_dilute_the_drop():
    def segmenter(threshold):
        conv = ops.Conv(np.float32([1, 0, 0]).reshape(1, 3, 1, 1), np.float32([-threshold]))
        nodes = (
            Node("image", ops.Input(), (), Shape(3, 10, 10)),
            Node("logits", conv, ("image",), Shape(1, 10, 10)),
            Node("mask", ops.Unary("sigmoid"), ("logits",), Shape(1, 10, 10)),
        )
        return Graph(nodes, {"mask": "mask"})

    pictures = np.zeros((10, 10, 10, 3), np.uint8)
    pictures[:2, 2:6, 2:7], pictures[:2, 2:6, 6] = 200, 110
    exact = Answers(segmenter(100), FrameStore(pictures, 10, 10))
    for truths in (None, list(pictures[..., 0] > 100)):
        assert LossMeter(exact, truths, BUDGET).loss(segmenter(120)).drops == pytest.approx(
            [0.2] * 2
        )


@pytest.mark.parametrize(
    ("graph", "usual", "odd"),
    [
        pytest.param(model(threshold=120), DOCUMENT, FAINT, id="missed"),
        pytest.param(model(threshold=80), EMPTY, ALMOST_A_DOCUMENT, id="false find"),
        pytest.param(model(class_threshold=90), DOCUMENT, ALMOST_CLASS_2, id="class"),
        pytest.param(model(marked=np.roll(PAGE, 2, 0)), DOCUMENT, MARKED, id="upside down"),
        pytest.param(model(marked=PAGE[[0, 3, 2, 1]]), DOCUMENT, MARKED, id="mirrored"),
    ],
)
def test_mistakes_on_over_one_percent_of_the_frames_are_over_any_budget(graph, usual, odd):
    def standing(count):
        # The first look, at every third frame or so, sees none of the odd ones.
        pixels = [odd if index in (1, 2, 4, 5)[:count] else usual for index in range(200)]
        return loss(graph, pixels).standing(1.0)

    assert [standing(count) for count in (2, 3, 4)] == [
        Standing.PROVEN_WITHIN,
        Standing.SEEMS_OVER,
        Standing.PROVEN_OVER,
    ]


def test_false_finds_are_a_share_of_the_empty_frames_alone():
    found = loss(model(threshold=80), [DOCUMENT] * 240 + [EMPTY] * 8 + [ALMOST_A_DOCUMENT] * 2)
    assert found.drop == 0 and found.standing(BUDGET) == Standing.PROVEN_OVER


def test_mistakes_that_the_float_model_makes_too_do_not_count():
    pixels, truths = [DOCUMENT, ALMOST_A_DOCUMENT] * 10, [PAGE] * 20
    assert loss(model(), pixels, truths).standing(BUDGET) == Standing.PROVEN_WITHIN


def test_an_answer_that_is_not_finite_loses_the_whole_frame():
    assert loss(model(PAGE * np.nan), [DOCUMENT] * 3).drops == pytest.approx([1, 1, 1])


@pytest.mark.parametrize(
    ("drops", "standing"),
    [
        ([0.003, 0.005] * 32, Standing.PROVEN_WITHIN),
        ([0.0] * 63 + [0.2], Standing.SEEMS_WITHIN),
        ([0.0] * 63 + [0.9], Standing.SEEMS_OVER),
        ([0.3, -0.27] * 32, Standing.SEEMS_OVER),
        # A normal interval would still include zero here.
        ([0.0] * 61 + [0.9] * 3, Standing.PROVEN_OVER),
        # This is inside the budget, but so surely at its edge that the gate could not decide.
        ([0.0039, 0.0059] * 32, Standing.PROVEN_OVER),
    ],
)
def test_a_drop_stands_by_what_its_frames_can_resolve(drops, standing):
    assert Loss(drops).standing(BUDGET) == standing


@settings(derandomize=True, max_examples=200, deadline=None)
@given(st.lists(st.floats(-1, 1), min_size=1, max_size=20), st.floats(0, 1), st.floats(0, 1))
def test_a_larger_budget_never_gives_a_worse_standing(drops, budget, more):
    assert Loss(drops).standing(budget + more) >= Loss(drops).standing(budget)
