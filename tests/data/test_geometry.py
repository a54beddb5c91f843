import json

import cv2
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from ldrdeploy import geometry
from ldrdeploy.data.masks import draw_mask, fit_mask
from ldrdeploy.geometry import UNIT_SQUARE


def random_quad(seed):
    """A document in perspective, at any angle, inside the unit square."""
    rng = np.random.default_rng(seed)
    x, y = ((UNIT_SQUARE - 0.5) * rng.uniform(0.35, 0.55, 2) + rng.uniform(-0.05, 0.05, (4, 2))).T
    turned = (x + 1j * y) * np.exp(2j * np.pi * rng.random())
    return np.stack([turned.real, turned.imag], -1) + 0.5


quads = st.integers(0, 10**6).map(random_quad)


def test_jaccard_equals_the_official_evaluator(shared):
    cases = json.loads((shared / "data/jaccard/jaccard_reference.json").read_text())["cases"]
    scores = geometry.jaccard([c["truth"] for c in cases], [c["prediction"] for c in cases])
    assert len(cases) == 137
    np.testing.assert_allclose(scores, [case["jaccard"] for case in cases], rtol=0, atol=1e-6)


@given(quads, st.floats(0, 0.5))
def test_jaccard_is_the_overlap_on_the_page_whatever_the_view(quad, shift):
    slid = geometry.transform(
        geometry.homography(UNIT_SQUARE, quad), np.add(UNIT_SQUARE, (shift, 0))
    )
    expected = pytest.approx((1 - shift) / (1 + shift))
    assert geometry.jaccard(quad, slid) == expected
    assert (
        geometry.jaccard(quad * (1920, 1080), np.roll(slid, 1, 0)[::-1] * (1920, 1080)) == expected
    )


def test_jaccard_of_no_document_and_of_nonsense():
    truth = geometry.stack([None, None, *[UNIT_SQUARE] * 4])
    nonsense = [UNIT_SQUARE[[0, 2, 1, 3]], np.zeros((4, 2)), np.full((4, 2), np.inf)]
    predicted = geometry.stack([None, UNIT_SQUARE, None, *nonsense])
    assert geometry.jaccard(truth, predicted).tolist() == [1, 0, 0, 0, 0, 0]


@given(quads, quads)
def test_a_homography_takes_corner_to_corner(source, target):
    mapped = geometry.transform(geometry.homography(source, target), source)
    np.testing.assert_allclose(mapped, target, atol=1e-9)


@given(quads, st.permutations(range(4)))
def test_any_order_of_corners_comes_to_one_by_position(quad, order):
    ordered = geometry.order_by_position(quad[list(order)])
    assert geometry.signed_area(ordered) > 0 and ordered.sum(1).argmin() == 0
    assert any((np.roll(quad, turn, 0) == ordered).all() for turn in range(4))


def soft_mask(outline):
    """As a U-Net gives it: 128 pixels square, with blurred edges."""
    sharp = draw_mask(outline, (512, 512)).astype(np.float32)
    return cv2.GaussianBlur(cv2.resize(sharp, (128, 128), interpolation=cv2.INTER_AREA), (0, 0), 1)


def pixels_off(quad, fitted):
    return 128 * np.linalg.norm(quad[:, None] - fitted, axis=-1).min(1).max()


@pytest.mark.parametrize("seed", range(20))
def test_a_quadrilateral_is_fitted_within_a_fraction_of_a_pixel(seed):
    quad = random_quad(seed)
    assert pixels_off(quad, fit_mask(soft_mask(quad))) < 0.25
    assert pixels_off(quad, fit_mask(soft_mask(quad) > 0.5)) < 1


@pytest.mark.parametrize("seed", range(20))
def test_corners_under_a_finger_or_outside_the_frame_are_found(seed):
    quad = random_quad(seed)
    held = shapely.Polygon(quad) - shapely.Point(quad[0]).buffer(0.07)
    mask = soft_mask(shapely.get_coordinates(held))
    mask[:3, :3] = 1
    assert pixels_off(quad, fit_mask(mask)) < 0.5
    quad[:, 0] -= quad[:, 0].min() + 0.04
    if np.sort(quad[:, 0])[1] > 0.05:
        assert pixels_off(quad, fit_mask(soft_mask(quad))) < 0.5


def test_empty_full_and_speckled_masks():
    mask = np.zeros((128, 128), np.float32)
    assert fit_mask(mask) is None
    np.testing.assert_allclose(fit_mask(mask + 1), UNIT_SQUARE, atol=1e-6)
    mask[5:8, 5:8] = 1
    assert fit_mask(mask) is None


@given(st.integers(0, 10**6), st.floats(0.5, 8))
def test_any_blob_gives_a_convex_quadrilateral_or_none(seed, blur):
    noise = np.random.default_rng(seed).random((40, 50), np.float32)
    fitted = fit_mask(cv2.GaussianBlur(noise, (0, 0), blur))
    assert fitted is None or (geometry.is_convex(fitted) and geometry.signed_area(fitted) > 0)
