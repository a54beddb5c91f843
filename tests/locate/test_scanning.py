"""Refining, tracking and rectifying from Python. The core is real, and the model is a stand-in."""

import pickle

import cv2
import numpy as np
import pytest
from PIL import Image

from ldrdeploy import Document, InputError, Locator, Tracker, geometry
from ldrdeploy.data.masks import draw_mask
from tests.data.writers import video
from tests.locate.test_locate import locate

SIZE = (480, 360)
QUAD = np.array([[120.0, 60], [100, 300], [380, 290], [350, 70]])
ERRORS = np.array([[4, -3], [3, 3], [-4, 3], [-3, -4]])


def photo(quad=QUAD):
    """A bright page on a dark desk, with soft edges."""
    fine = draw_mask(quad / SIZE, (4 * SIZE[0], 4 * SIZE[1])).astype(np.float32)
    cover = cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA)
    return np.round(40 + cover[..., None] * (190, 180, 150)).astype(np.uint8)


PAGE = photo()


def rough_model(rgb):
    """Sees the page a few pixels off, unless the frame is black."""
    corners = ((QUAD + ERRORS) / SIZE).ravel().astype(np.float32)
    return {"corners": corners, "scores": np.float32([0, 3 if rgb.any() else -3])}


def rough_locator(*_, refine=None, **__):
    return Locator(rough_model, (64, 64), (2,), refine=refine is not False)


@pytest.fixture
def model(monkeypatch, tmp_path):
    monkeypatch.setattr("ldrdeploy.locate.load", rough_locator)
    (path := tmp_path / "model.onnx").touch()
    return path


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_corners_are_refined_by_default_in_any_rotation(rotation):
    expected, (width, height) = QUAD, SIZE
    for _ in range(rotation // 90):
        expected = np.stack([expected[:, 1], width - expected[:, 0]], -1)
        width, height = height, width
    document = rough_locator()(np.rot90(PAGE, rotation // 90), rotation)
    np.testing.assert_allclose(document.corners, expected, atol=0.5)
    assert min(document.certainty) > 0.5


def test_a_call_overrides_the_locators_default():
    for document in (rough_locator()(PAGE, refine=False), rough_locator(refine=False)(PAGE)):
        np.testing.assert_allclose(document.corners, QUAD + ERRORS, atol=1e-3)
        assert document.certainty == (0, 0, 0, 0)
    refined = rough_locator(refine=False)(PAGE, refine=True)
    np.testing.assert_array_equal(refined.corners, rough_locator()(PAGE).corners)


def test_a_document_can_be_sent_to_another_process():
    document = rough_locator()(PAGE)
    copy = pickle.loads(pickle.dumps(document))
    assert (copy.certainty, copy.rectified_size) == (document.certainty, document.rectified_size)


def test_a_frame_too_wide_for_the_core_still_gives_its_own_pixels():
    frame = np.full((4, 40_000), 200, np.uint8)
    document = rough_locator()(frame, refine=False)
    np.testing.assert_allclose(document.corners, (QUAD + ERRORS) / SIZE * (40_000, 4), rtol=1e-5)
    np.testing.assert_array_equal(document.rectify(frame, (8, 1)), np.full((1, 8), 200))


def test_a_tracker_rides_over_a_lost_frame_and_drops_a_document_that_has_left():
    locator, tracker = rough_locator(), Tracker()
    seen, lost = locator(PAGE), locator(PAGE * 0)
    clip = [seen] * 45 + [lost] + [seen] * 5 + [lost] * 45
    tracked = [tracker(document, number / 30) for number, document in enumerate(clip)]
    assert (tracked[0].steady, tracked[44].steady, tracked[-1].steady) == (False, True, False)
    assert (lost.present, tracked[45].present, tracked[-1].present) == (False, True, False)
    assert tracked[45].confidence == pytest.approx(seen.confidence)
    np.testing.assert_allclose(tracked[45].corners, seen.corners, atol=0.01)


def test_a_tracker_forgets_when_it_is_reset_and_refuses_a_bad_timestamp():
    locator, tracker = rough_locator(), Tracker()
    tracker(locator(PAGE), 0)
    tracker.reset()
    assert not tracker(locator(PAGE * 0), 0.03).present
    with pytest.raises(InputError, match="timestamp"):
        tracker(locator(PAGE), np.nan)


def test_rectify_takes_whatever_the_locator_takes(tmp_path):
    document, picture = Document(QUAD), Image.fromarray(PAGE)
    picture.save(tmp_path / "a.png")
    lying, turn = picture.transpose(Image.Transpose.ROTATE_90), Image.Exif()
    turn[0x0112] = 6
    lying.save(tmp_path / "lying.png", exif=turn)
    flat = document.rectify(PAGE)
    turned = tmp_path / "lying.png"
    for form in (picture, str(tmp_path / "a.png"), turned, Image.open(turned)):
        np.testing.assert_array_equal(document.rectify(form), flat)
    np.testing.assert_array_equal(document.rectify(PAGE[..., 1]), flat[..., 1])
    rgba = document.rectify(PAGE[..., [0, 1, 2, 1]])
    np.testing.assert_array_equal(rgba, flat[..., [0, 1, 2, 1]])


def test_a_margin_adds_a_share_of_each_side():
    frame = np.random.default_rng(0).integers(0, 256, (100, 120, 3), np.uint8)
    document = Document(geometry.UNIT_SQUARE * (60, 40) + (30, 30))
    np.testing.assert_array_equal(document.rectify(frame, margin=0.1), frame[26:74, 24:96])


@pytest.mark.parametrize(
    ("options", "reason"),
    [({"margin": -0.5}, "margin"), ({"margin": np.nan}, "margin"), ({"size": (0, 5)}, "size")],
)
def test_a_bad_margin_or_size_is_refused(options, reason):
    with pytest.raises(InputError, match=reason):
        Document(QUAD).rectify(PAGE, **options)


def test_a_tilted_page_gets_its_true_proportions():
    page = np.column_stack([(geometry.UNIT_SQUARE - 0.5) * (210, 297), np.zeros(4)])
    in_space = page @ cv2.Rodrigues(np.array([0.7, 0.3, 0.1]))[0].T + (0, 0, 520)
    corners = 400 * in_space[:, :2] / in_space[:, 2:] + np.divide(SIZE, 2)
    height, width, _ = Document(corners).rectify(PAGE).shape
    assert width / height == pytest.approx(210 / 297, rel=0.02)
    assert Document(corners, frame_size=SIZE).rectified_size == (width, height)


def test_the_command_refines_unless_told_not_to(model, tmp_path):
    Image.fromarray(PAGE).save(path := tmp_path / "a.png")
    (refined,), (plain,) = locate(model, path)[0], locate(model, path, "--no-refine")[0]
    np.testing.assert_allclose(refined["corners"], QUAD, atol=0.5)
    np.testing.assert_allclose(plain["corners"], QUAD + ERRORS, atol=1e-3)
    assert min(refined["certainty"]) > 0.5 and plain["certainty"] == [0] * 4
    assert "steady" not in refined


def test_the_command_tracks_each_video_by_its_own_timestamps(model, tmp_path):
    video(first := tmp_path / "a.avi", [PAGE] * 40 + [PAGE * 0, PAGE])
    video(second := tmp_path / "b.avi", [PAGE * 0, PAGE])
    Image.fromarray(PAGE).save(still := tmp_path / "c.png")
    records, _ = locate(model, first, second, still, "--track")
    assert [record["present"] for record in records] == [True] * 42 + [False, True, True]
    steady = [record["steady"] for record in records]
    assert steady[39] and not any([steady[0], *steady[42:]])

    # With a quarter of the frames, it is steady at nearly the same moment.
    sparse, _ = locate(model, first, "--track", "--every", 4)
    moment = next(record["frame"] for record in sparse if record["steady"])
    assert abs(moment - steady.index(True)) <= 8
