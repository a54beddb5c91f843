import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.sample import score
from ldrdeploy.geometry import is_convex, order_by_position, signed_area, turns
from ldrdeploy.locate import load
from ldrdeploy.sample import camera, paint, scene

seeds = st.integers(0, 2**32)


def scenes(style, count):
    return [scene(np.random.default_rng((9, index)), style) for index in range(count)]


@pytest.mark.parametrize("style", ["plain", "varied"])
@given(seed=seeds)
@settings(max_examples=25)
def test_a_seed_decides_the_scene(style, seed):
    first, second = (scene(np.random.default_rng(seed), style) for _ in range(2))
    assert first.rgb.dtype == np.uint8
    assert np.array_equal(first.rgb, second.rgb)
    assert np.array_equal(first.corners, second.corners)
    assert (first.corners is None) == (first.document_class == 0)


@given(seeds, st.tuples(st.integers(150, 480), st.integers(150, 480)))
def test_a_placed_sheet_is_convex_face_up_and_mostly_in_frame(seed, sheet):
    corners = camera.place(np.random.default_rng(seed), sheet, (512, 288))
    visible, _ = cv2.intersectConvexConvex(corners, paint.outline((512, 288)))
    assert is_convex(corners)
    assert visible > 0.7 * signed_area(corners) > 0


@given(seeds)
@settings(max_examples=30)
def test_a_sheet_is_painted_exactly_on_its_corners(seed):
    corners = camera.place(np.random.default_rng(seed), (280, 396), (448, 336)) + 100
    frame = np.zeros((536, 648, 3), np.uint8)
    paint.paste(frame, paint.canvas((280, 396), (255, 255, 255)), corners)
    painted, labelled = cv2.moments(frame[..., 0] / 255), cv2.moments(corners)
    assert painted["m00"] == pytest.approx(labelled["m00"], rel=0.005)
    for axis in ("m10", "m01"):
        centre = labelled[axis] / labelled["m00"]
        assert painted[axis] / painted["m00"] + 0.5 == pytest.approx(centre, abs=0.15)


def test_varied_scenes_have_every_orientation_cut_corners_and_empty_desks():
    drawn = scenes("varied", 120)
    documents = [each for each in drawn if each.corners is not None]
    starts = {int(turns(each.corners, order_by_position(each.corners))) for each in documents}
    cut = [((c < 0) | (c > rgb.shape[1::-1])).any() for rgb, c, _ in documents]
    assert starts == {0, 1, 2, 3}
    assert 0.05 < np.mean(cut) < 0.25
    assert 0.85 < len(documents) / len(drawn) < 1


def test_a_model_trained_elsewhere_agrees_with_the_plain_labels(shared):
    locator = load(shared / "models" / "ldrnet035_keras.onnx")
    mean, in_order = score(locator, [each[:2] for each in scenes("plain", 40)])
    assert mean > 0.975
    assert in_order == 1
