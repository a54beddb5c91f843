"""The core alone, built for this host: geometry, scores, masks and the step after the model."""

import json
from pathlib import Path

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from ldrdeploy import geometry
from ldrdeploy.codegen.isa import X86_64
from ldrdeploy.codegen.library.camera import Frame
from ldrdeploy.codegen.library.core import finish_camera_frame, load_core, track
from ldrdeploy.codegen.library.frames import frame_objects, outline_of_model
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.data.masks import fit_mask
from tests.data.test_geometry import pixels_off, random_quad, soft_mask

VECTORS = json.loads((Path(__file__).parents[1] / "vectors" / "documents.json").read_text())
ONE_PIXEL = Frame.of_rgb(np.zeros((1, 1, 3), np.uint8))
seeds = st.integers(0, 10**6)


def close_to(expected):
    return pytest.approx(expected, rel=VECTORS["tolerance"], abs=VECTORS["tolerance"])


def fitted(mask):
    """The core's corners in fractions, or None."""
    found = load_core(mask_size=mask.shape[::-1]).finish(ONE_PIXEL, {"mask": mask}, refine=False)
    assert found.present == found.class_index == found.confidence
    return np.reshape(found.corners, (4, 2)).astype(float) if found.present else None


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_the_vectors_that_every_language_is_held_to(case):
    core, corners = load_core(), case["corners"]
    first_head = case["scores"][: sum(case["class_heads"][:1])]
    assert core.best_class(first_head) == case["class_index"]
    assert core.confidence(first_head) == close_to(case["confidence"])
    assert core.angle(corners) == close_to(case["angle"])
    assert core.orientation(corners) == case["orientation"]
    assert core.distance(corners, case["guide"]) == close_to(case["distance"])
    assert list(core.outline_size(corners)) == case["rectified_size"]
    matrix = core.homography(corners, case["size"])
    if case["homography"] is None:
        assert matrix is None
    else:
        assert matrix.ravel().tolist() == close_to(case["homography"])


@given(seeds, st.floats(-50, 50, width=32))
def test_its_own_arctangent_and_exponential_are_as_exact_as_numpys(seed, logit):
    tl, bl, br, tr = corners = random_quad(seed).astype(np.float32).astype(float)
    across, down = (tr - tl) + (br - bl), (bl - tl) + (br - tr)
    angle = np.degrees(np.arctan2(across[1] - down[0], across[0] + down[1])) % 360
    assert load_core().angle(corners) == pytest.approx(angle, abs=1e-11)
    assert load_core().confidence([logit]) == pytest.approx(1 / (1 + np.exp(-logit)), rel=1e-11)


@pytest.mark.parametrize("number", [np.nan, np.inf, -np.inf])
def test_corners_that_are_not_finite_have_no_homography(number):
    corners = geometry.UNIT_SQUARE * 100
    corners[2, 0] = number
    assert load_core().homography(corners, (10, 10)) is None
    assert load_core().orientation(corners) in (0, 90, 180, 270)
    assert min(load_core().outline_size(corners)) >= 1


@pytest.mark.parametrize("name", ["Basics", "Track"])
def test_a_model_may_be_named_like_one_of_the_cores_files(name, tmp_path):
    graph, packaging = outline_of_model((8, 8)), Packaging(name)
    *_, code = frame_objects(graph, packaging, X86_64, tmp_path, "bilinear", core_only=True)
    assert f"{name.lower()}_finish".encode() in code.read_bytes()


def test_too_few_coordinates_never_reach_the_c_code():
    with pytest.raises(InputError, match="8 coordinates, not 6"):
        load_core().distance(geometry.UNIT_SQUARE, np.zeros(6))


@pytest.mark.parametrize("seed", range(20))
def test_a_mask_is_fitted_as_labels_are(seed):
    quad = random_quad(seed)
    mask = soft_mask(quad)
    assert pixels_off(quad, fitted(mask)) < 0.25
    assert pixels_off(quad, fitted(mask > 0.5)) < 1
    np.testing.assert_allclose(fitted(mask), fit_mask(mask), atol=0.05 / 128)


@pytest.mark.parametrize("seed", range(20))
def test_corners_under_a_finger_or_outside_the_frame_are_found(seed):
    quad = random_quad(seed)
    held = shapely.Polygon(quad) - shapely.Point(quad[0]).buffer(0.07)
    mask = soft_mask(shapely.get_coordinates(held))
    mask[:3, :3], mask[60:68, 60:68] = 1, 0
    assert pixels_off(quad, fitted(mask)) < 0.5
    quad[:, 0] -= quad[:, 0].min() + 0.04
    if np.sort(quad[:, 0])[1] > 0.05:
        assert pixels_off(quad, fitted(soft_mask(quad))) < 0.5


def test_empty_full_speckled_and_broken_masks():
    mask = np.zeros((128, 128), np.float32)
    assert fitted(mask) is None
    np.testing.assert_array_equal(fitted(mask + 1), geometry.UNIT_SQUARE)
    mask[5:8, 5:8] = 1
    assert fitted(mask) is None
    mask[50:90, 50:90], mask[0, 0] = 1, np.nan
    assert fitted(mask) is None


@given(seeds, st.floats(0.2, 8), st.floats(-0.05, 0.05))
def test_any_blob_gives_a_convex_quadrilateral_where_a_label_would(seed, blur, lift):
    noise = np.random.default_rng(seed).random((40, 50), np.float32)
    mask = cv2.GaussianBlur(noise, (0, 0), blur) + np.float32(lift)
    corners = fitted(mask)
    assert (corners is None) == (fit_mask(mask) is None)
    assert corners is None or (geometry.is_convex(corners) and geometry.signed_area(corners) > 0)


@pytest.mark.parametrize(("scores", "present"), [([0, 2, 5], 1), ([2, 0, 5], 0)])
def test_a_blank_frame_keeps_the_models_corners(scores, present):
    outputs = {"corners": random_quad(0).ravel().astype(np.float32), "scores": np.float32(scores)}
    blank = np.zeros((91, 121, 3), np.uint8)
    finished = finish_camera_frame(blank, outputs, (32, 32), (2, 1), "bilinear")
    np.testing.assert_allclose(finished["corners"], outputs["corners"], atol=1e-6)
    assert (finished["present"].tolist(), finished["scores"].tolist()) == ([present], scores)


def test_a_clip_is_tracked_until_its_document_has_left():
    corners = np.tile(random_quad(0) * 500, (90, 1, 1))
    corners[:5] = corners[30:] = np.nan
    tracked = track(corners, np.arange(90) / 30)
    np.testing.assert_allclose(tracked[:30], corners[:30], atol=1e-3)
    assert np.isnan(tracked[-1]).all()
