"""Refinement on drawn cases, with the real core. Corners start where a model might put them."""

import ctypes
import mmap

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calibration.photographs import add_noise
from ldrdeploy.codegen.library.camera import Format, Frame, camera_planes
from ldrdeploy.codegen.library.core import load_core
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.data.resize import resize
from ldrdeploy.geometry import homography, is_convex, jaccard, transform
from ldrdeploy.graph.export import FloatRunner
from ldrdeploy.importer import ModelOptions, import_model
from ldrdeploy.sample import scene

SIZE = (800, 600)
PAGE = np.array([[230.3, 70.6], [170.8, 520.2], [590.5, 545.9], [570.1, 95.4]])
MISS = np.array([[6, -5], [-7, -4], [5, 7], [-6, 5]])
PAPER, DESK, INK, SKIN = (235, 233, 228), (110, 85, 60), (30, 30, 40), (205, 150, 125)
SQUARE = np.array([[0, 0], [0, 1], [1, 1], [1, 0]], float)
FINENESS = 4


@pytest.fixture(scope="module")
def core():
    return load_core()


def on_page(points, page=PAGE):
    """From fractions of the page's width and height to pixels."""
    return transform(homography(SQUARE, page), np.array(points, float))


def box(left, top, right, bottom, page=PAGE):
    return on_page([[left, top], [left, bottom], [right, bottom], [right, top]], page)


def draw(*shapes, desk=DESK, noise=2):
    """Polygons with their colours, from the bottom up. A third entry blurs one, like a shadow."""
    rgb = np.full((*SIZE[::-1], 3), desk, np.float32)
    for points, colour, *blur in shapes:
        fine = np.zeros(np.multiply(SIZE[::-1], FINENESS), np.uint8)
        cv2.fillPoly(fine, [np.int32(np.round((points * FINENESS - 0.5) * 16))], 255, shift=4)
        cover = cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA) / np.float32(255)
        cover = cv2.GaussianBlur(cover, (0, 0), blur[0] if blur else 0.7)
        rgb += cover[..., None] * (np.float32(colour) - rgb)
    return add_noise(np.random.default_rng(0), rgb, noise)


def nv21(rgb):
    return Frame(Format.YUV_FULL, camera_planes(rgb))


def check(core, rgb, within, truth=PAGE):
    corners, certainty = core.refine(nv21(rgb), truth + MISS)
    assert np.linalg.norm(corners - truth, axis=1).max() < within, certainty
    assert ((certainty > 0.5) & (certainty <= 1)).all()


def test_a_plain_page_is_found_to_a_fraction_of_a_pixel(core):
    check(core, draw((PAGE, PAPER)), 0.4)


def test_a_dark_card_on_a_light_desk(core):
    check(core, draw((PAGE, (40, 45, 90)), desk=(200, 195, 185)), 0.4)


@pytest.mark.parametrize("degrees", [30, 45, 90, 200])
@pytest.mark.parametrize("order", [1, -1])
def test_a_page_at_any_angle_and_in_either_order(core, degrees, order):
    turn = cv2.getRotationMatrix2D((400, 300), degrees, 0.85)
    page = (PAGE @ turn[:, :2].T + turn[:, 2])[::order]
    check(core, draw((page, PAPER)), 0.5, page)


def test_white_on_white(core):
    check(core, draw((PAGE, PAPER), desk=(229, 227, 222)), 1.5)


@pytest.mark.parametrize("frame_of", [nv21, Frame.of_rgb])
def test_an_edge_that_only_colour_shows(core, frame_of):
    rgb = draw((PAGE, (210, 160, 170)), desk=(140, 192, 190))
    assert np.ptp(cv2.blur(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (9, 9))) <= 3
    corners, _ = core.refine(frame_of(rgb), PAGE + MISS)
    assert np.linalg.norm(corners - PAGE, axis=1).max() < 1.2


def test_a_background_that_is_lighter_at_one_end_and_darker_at_the_other(core):
    half = np.array([[0, 300], [0, 600], [800, 600], [800, 300]])
    check(core, draw((half, (250, 250, 250)), (PAGE, (170, 170, 165)), desk=(60, 60, 60)), 0.6)


def test_the_pages_own_shadow_is_not_its_edge(core):
    check(
        core,
        draw((np.add(PAGE, (11, 12)), (120, 115, 110), 2.5), (PAGE, PAPER), desk=(200,) * 3),
        0.7,
    )


def test_a_shadow_across_the_page(core):
    shade = draw(
        (np.array([[0, 0], [0, 600], [250, 600], [520, 0]]), (0, 0, 0), 5), desk=(255,) * 3
    )
    check(core, np.uint8(draw((PAGE, PAPER)) * (0.5 + shade / 510)), 0.5)


def test_print_near_the_edge_that_is_stronger_than_it(core):
    frame = (box(0.03, 0.025, 0.97, 0.975), INK), (box(0.038, 0.032, 0.962, 0.968), PAPER)
    check(core, draw((PAGE, PAPER), *frame, desk=(185, 180, 170)), 0.5)


def test_fingers_over_a_side_and_a_corner(core):
    fingers = [
        (cv2.ellipse2Poly(centre, (65, 24), 10, 0, 360, 10), SKIN)
        for centre in ((185, 270), (180, 322), (600, 540))
    ]
    check(core, draw((PAGE, PAPER), *fingers), 0.7)


def test_a_rounded_cards_corners_are_where_its_sides_would_meet(core):
    card = np.array([[170.4, 160.2], [150.7, 455.5], [640.2, 470.8], [625.9, 150.3]])
    radius, outline = np.array([3.2 / 85.6, 3.2 / 54]), []
    for quarter, corner in enumerate(SQUARE):
        angles = np.radians(np.linspace(270, 180, 12) - 90 * quarter)
        outline += [*np.abs(corner - radius) + radius * np.c_[np.cos(angles), np.sin(angles)]]
    check(core, draw((on_page(outline, card), (200, 215, 230))), 0.5, card)


@pytest.mark.parametrize("bow", [-0.05, 0.02, 0.05])
def test_a_curled_receipts_corners_are_its_own(core, bow):
    receipt = np.array([[300.2, 50.5], [290.6, 550.1], [500.3, 555.7], [495.8, 45.2]])
    down = np.linspace(0, 1, 40)
    left = np.c_[4 * bow * down * (1 - down), down]
    outline = on_page([*left, *np.add(left, (1, 0))[::-1]], receipt)
    check(core, draw((outline, PAPER)), 1.2, receipt)


def test_a_corner_outside_the_frame(core):
    page = np.add(PAGE, [[0, -110], [0, 0], [0, 0], [0, -30]])
    check(core, draw((page, PAPER)), 0.8, page)


@pytest.mark.parametrize("beyond", [3, 60])
def test_a_side_outside_the_frame_stays_the_models(core, beyond):
    page = np.array([[230, -beyond], [170.8, 520.2], [590.5, 545.9], [570, -beyond]])
    start = page + MISS * [[1, 0], [1, 1], [1, 1], [1, 0]]
    corners, certainty = core.refine(nv21(draw((page, PAPER))), start)
    assert list(certainty > 0) == [True, True, True, False]
    np.testing.assert_allclose(corners, page, atol=0.6)


@pytest.mark.parametrize("noise", [0, 3, 25])
def test_a_featureless_frame_is_left_alone(core, noise):
    ramp = np.linspace(60, 200, SIZE[0])[None, :, None] * np.ones((SIZE[1], 1, 3), np.float32)
    start = np.float32(PAGE + MISS)
    corners, certainty = core.refine(nv21(add_noise(np.random.default_rng(1), ramp, noise)), start)
    np.testing.assert_array_equal(corners, start)
    assert not certainty.any()


def test_a_tiny_frame_is_left_alone(core):
    tiny = cv2.resize(draw((PAGE, PAPER)), (64, 48), interpolation=cv2.INTER_AREA)
    start = np.float32((PAGE + MISS) * 0.08)
    np.testing.assert_array_equal(core.refine(nv21(tiny), start)[0], start)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38, -1e9, 700])
def test_corners_that_make_no_document_are_left_alone(core, value):
    start = np.float32(PAGE)
    start[0, 0] = value
    corners, certainty = core.refine(nv21(draw((PAGE, PAPER))), start)
    np.testing.assert_array_equal(corners, start)
    assert not certainty.any()


def test_the_layout_of_the_pixels_does_not_matter(core):
    rgb, start = draw((PAGE, (210, 160, 170)), desk=(140, 192, 150)), PAGE + MISS
    bgra = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA)
    planar = Frame(Format.YUV_FULL, [plane.copy() for plane in camera_planes(rgb)])
    for first, second in ((Frame.of_rgb(rgb), Frame(Format.BGRA, [bgra])), (nv21(rgb), planar)):
        np.testing.assert_equal(core.refine(first, start), core.refine(second, start))


def test_the_workspaces_old_contents_do_not_matter(core):
    frame, results = nv21(draw((PAGE, PAPER))), []
    for filling in (0, 0x7F, 0xFF):
        ctypes.memset(core._workspace, filling, core._functions["frame_workspace_bytes"]())
        results.append(core.refine(frame, PAGE + 3 * MISS))
    np.testing.assert_equal(results[1:], results[:-1])


def test_generated_scenes_gain_and_are_seldom_harmed(core):
    scores, model = [], FloatRunner(import_model(SAMPLE_MODEL, ModelOptions()).graph)
    for seed in range(120):
        rgb, truth, _ = scene(np.random.default_rng((161, seed)), "varied")
        if truth is not None:
            start = model(resize(rgb, (224, 224)))["corners"].reshape(4, 2) * rgb.shape[1::-1]
            scores.append(jaccard([truth, truth], [start, core.refine(nv21(rgb), start)[0]]))
    before, after = np.transpose(scores)
    assert after.mean() > before.mean() + 0.02
    assert np.mean(after < before - 0.01) < 0.05  # A small sample; the benchmark has more.


def guarded(array, at_end):
    """A copy that touches a page which cannot be read, at its end or at its start."""
    page = mmap.PAGESIZE
    room = -(-array.size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in (0, room + page):
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    copy = memory[page + at_end * (room - array.size) :][: array.size].reshape(array.shape)
    copy[:] = array
    return copy


@settings(max_examples=150)
@given(st.integers(0, 2**32), st.sampled_from(["RGB", "NV21", "I420, rounded down"]), st.booleans())
def test_nothing_outside_the_planes_is_read(core, seed, layout, at_end):
    rng = np.random.default_rng(seed)
    width, height = rng.integers(90, 400, 2)
    spread = rng.choice([0.01, 0.1, 1])
    start = np.float32((SQUARE + rng.normal(0, spread, (4, 2))) * (width, height))
    rgb = rng.integers(0, 60, (height, width, 3), np.uint8)
    cv2.fillPoly(rgb, [np.int32(start + rng.normal(0, 3, (4, 2)))], PAPER)
    y, u, v = camera_planes(rgb)
    if layout == "RGB":
        frame = Frame(Format.RGB, [guarded(rgb, at_end)])
    elif layout == "NV21":
        vu = guarded(np.dstack([v, u]), at_end)
        frame = Frame(Format.YUV_FULL, [guarded(y, at_end), vu[..., 1], vu[..., 0]])
    else:
        planes = y, u[: height // 2, : width // 2], v[: height // 2, : width // 2]
        frame = Frame(Format.YUV_FULL, [guarded(plane, at_end) for plane in planes])
    corners, certainty = core.refine(frame, start)
    assert is_convex(corners) if certainty.any() else (corners == start).all()
