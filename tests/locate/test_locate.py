import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from PIL import Image

import ldrdeploy
from benchmarks.models import ldrnet
from calibration.mobilenet import STAGES
from ldrdeploy import geometry
from ldrdeploy.cli import main
from ldrdeploy.core.errors import InputError
from ldrdeploy.data import load_dataset
from ldrdeploy.data.masks import draw_mask
from ldrdeploy.locate import Locator
from ldrdeploy.sample import write_sample
from tests.data.writers import SIZE, TRUTH, image, text, video
from tests.release.project import contents

QUAD = np.array(TRUTH["upright"])
PAGE = draw_mask(QUAD / SIZE, SIZE)[..., None] * np.uint8([255, 200, 100])


def red_mask(rgb):
    return {"mask": rgb[..., 0] / np.float32(255)}


def locate(*arguments, status=0):
    result = CliRunner().invoke(main, ["locate", *map(str, arguments)])
    assert result.exit_code == status, result.output
    return [json.loads(line) for line in result.stdout.splitlines()], result.stderr


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "tiny.onnx"
    onnx.save(ldrnet(size=(64, 48), stages=STAGES[:2], features=32), path)
    return path


@pytest.fixture
def segmenter(monkeypatch, model):
    """Stands in for the model, so that the right corners are known: the document is what is red."""
    monkeypatch.setattr("ldrdeploy.locate.load", lambda *_, **__: Locator(red_mask, (96, 96), ()))
    return model


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_turned_frame_gives_corners_in_its_own_pixels(rotation):
    frame = np.rot90(PAGE, rotation // 90)
    document = Locator(red_mask, (160, 100), ())(frame, rotation)
    x, y = QUAD.T
    expected = {0: (x, y), 90: (y, 320 - x), 180: (320 - x, 200 - y), 270: (200 - y, x)}[rotation]
    np.testing.assert_allclose(document.corners, np.transpose(expected), atol=0.5)
    assert document.orientation == -rotation % 360
    assert document.mask.shape == (frame.shape[0] // 2, frame.shape[1] // 2)


def test_an_empty_mask_is_no_document():
    document = Locator(red_mask, (32, 32), ())(PAGE * 0)
    assert (document.present, document.confidence, document.homography()) == (False, 0, None)


def test_files_pillow_images_and_arrays_agree(model, tmp_path):
    locator, picture = ldrdeploy.load(model), Image.fromarray(PAGE).convert("L")
    picture.save(path := tmp_path / "a.png")
    forms = [
        path,
        str(path),
        picture,
        *(np.array(picture.convert(m)) for m in ("L", "RGB", "RGBA")),
    ]
    with ThreadPoolExecutor(3) as pool:
        assert len({document.corners.tobytes() for document in pool.map(locator, forms)}) == 1
    assert (locator(PAGE).corners != locator(path).corners).any()


@pytest.mark.parametrize(
    ("frame", "rotation"),
    [(PAGE / 255, 0), (PAGE.transpose(2, 0, 1), 0), (PAGE[:0], 0), (None, 0), (PAGE, 1)],
)
def test_what_is_not_a_frame_or_a_rotation_is_refused(frame, rotation):
    with pytest.raises(InputError):
        Locator(red_mask, (32, 32), ())(frame, rotation)


def test_the_command_agrees_with_python_and_takes_the_model_flags(model, tmp_path):
    Image.fromarray(PAGE).save(path := tmp_path / "a.png")
    (record,), _ = locate(model, path, "--bgr", "--resize", "area")
    document = ldrdeploy.load(model, resize="area")(PAGE[..., ::-1])
    assert record["scores"] == pytest.approx(document.scores, abs=1e-4)
    assert (record["present"], record["size"]) == (document.present, list(SIZE))


def test_folders_and_videos_give_lines_overlays_and_crops(segmenter, tmp_path):
    video(tmp_path / "in" / "clip.avi", [PAGE, PAGE, PAGE * 0, PAGE, PAGE])
    for name in ("a.png", "a.BMP"):
        Image.fromarray(PAGE).save(tmp_path / "in" / name)
    out = tmp_path / "in"
    flags = ["--overlays", out, "--crops", out, "--crop-size", "40x30", "--every", 2]
    for _ in range(2):
        records, _ = locate(segmenter, out, *flags, "--guide", ",".join(map(str, QUAD.flat)))
        seen = [(record.get("frame"), record["present"]) for record in records]
        assert seen == [(None, True), (None, True), (0, True), (2, False), (4, True)]
    assert (records[3]["corners"], records[3]["crop"], records[3]["distance"]) == (None,) * 3
    assert len({record["overlay"] for record in records}) == 5
    for record in (records[0], records[4]):
        assert record["distance"] < 4
        flat = geometry.transform(record["homography"], record["corners"])
        np.testing.assert_allclose(flat, geometry.UNIT_SQUARE * (40, 30), atol=0.01)
        crop = np.asarray(Image.open(record["crop"]))
        np.testing.assert_allclose(crop[2:-2, 2:-2], np.full((26, 36, 3), (255, 200, 100)), atol=20)
        red, green, _ = Image.open(record["overlay"]).getpixel((60, 30))
        assert red > 200 > 100 > green


@pytest.mark.parametrize("name", ["a.crop.jpg", "a.overlay.jpg", "clip/000001.crop.jpg"])
def test_a_picture_of_the_users_stops_everything_from_being_written(segmenter, tmp_path, name):
    video(tmp_path / "clip.avi", [PAGE] * 2)
    Image.fromarray(PAGE).save(tmp_path / "a.png")
    image(tmp_path / "out" / name)
    before = contents(tmp_path)
    flags = ["--crops", tmp_path / "out", "--overlays", tmp_path / "out"]
    records, errors = locate(segmenter, tmp_path / "a.png", tmp_path / "clip.avi", *flags, status=2)
    assert f"{name} was not written by ldrdeploy" in errors
    assert (records, contents(tmp_path)) == ([], before)


def test_our_own_picture_is_kept_if_it_is_an_input_or_edited(segmenter, tmp_path):
    Image.fromarray(PAGE).save(photo := tmp_path / "a.png")
    (record,), _ = locate(segmenter, photo, "--crops", tmp_path)
    crop = Path(record["crop"])
    assert "is an input" in locate(segmenter, photo, crop, "--crops", tmp_path, status=2)[1]
    Image.open(crop).rotate(180).save(crop)  # Pillow keeps the comment with the checksum.
    edited = crop.read_bytes()
    assert "has changed since" in locate(segmenter, photo, "--crops", tmp_path, status=2)[1]
    assert crop.read_bytes() == edited


def test_a_users_picture_with_a_name_like_ours_is_an_input(segmenter, tmp_path):
    image(tmp_path / "scan.crop.jpg")
    assert [one["file"] for one in locate(segmenter, tmp_path)[0]] == [f"{tmp_path}/scan.crop.jpg"]


@pytest.mark.skipif(sys.platform == "darwin", reason="macOS has only UTF-8 file names")
def test_a_name_that_is_not_utf8_gives_valid_json(segmenter, tmp_path):
    Image.fromarray(PAGE).save(tmp_path / os.fsdecode(b"re\xe7u.png"))
    (record,), _ = locate(segmenter, tmp_path, "--crops", tmp_path)
    assert record["file"] == rf"{tmp_path}/re\xe7u.png"
    assert (tmp_path / os.fsdecode(b"re\xe7u.crop.jpg")).is_file()


def test_a_cut_off_video_gives_its_frames_and_then_an_error(segmenter, tmp_path):
    video(path := tmp_path / "clip.avi", [PAGE] * 40)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    (*frames, last), _ = locate(segmenter, path, status=2)
    assert 5 < len(frames) < 25
    assert f"ends after {len(frames)} of the 40 frames" in last["error"]


def test_a_crop_is_upright_after_rotation(segmenter, tmp_path):
    marked = PAGE.copy()
    marked[:100, :150, 2] = 0
    Image.fromarray(np.rot90(marked)).save(path := tmp_path / "a.png")
    (record,), _ = locate(segmenter, path, "--rotation", 90, "--crops", tmp_path)
    blue = np.asarray(Image.open(record["crop"]))[..., 2]
    assert blue[20, 20] < 20 and min(blue[-20, 20], blue[20, -20], blue[-20, -20]) > 80


def test_a_damaged_file_is_named_and_the_rest_are_done(segmenter, tmp_path):
    text(tmp_path / "a.jpg", "no"), text(tmp_path / "b.mov", "no"), image(tmp_path / "c.jpg")
    records, errors = locate(segmenter, tmp_path, status=2)
    assert ["error" in record for record in records] == [True, True, False]
    assert "a.jpg is not an image" in errors and "b.mov is not a video" in errors


def test_a_release_runs_its_artifact_and_keeps_its_flags(model, tmp_path, monkeypatch):
    monkeypatch.setenv("LDRDEPLOY_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    write_sample(tmp_path, 16, 1)
    for arguments in (
        ["calibrate", str(model), "--bgr", "--resize", "area", "--out", "saved"],
        ["compile", "saved", "--out", "release"],
    ):
        result = CliRunner().invoke(main, [*arguments, "--target", "openvino"])
        assert result.exit_code == 0, result.output
    with pytest.warns(UserWarning, match="has not passed its gates"):
        locator = ldrdeploy.load("release")
    exact = ldrdeploy.load(model, options=ldrdeploy.ModelOptions(bgr=True), resize="area")
    assert "OpenVINO" in locator.runner.engine
    photo = "frames/scene_0000.jpg"
    np.testing.assert_allclose(locator(photo).corners, exact(photo).corners, atol=2)
    (record,), warning = locate("release", photo)
    assert record["scores"] == pytest.approx(locator(photo).scores, abs=1e-5)
    assert "UNGATED" in warning
    assert "built in" in locate("release", photo, "--bgr", status=2)[1]
    assert "no artifact for ios" in locate("release", photo, "--target", "ios", status=2)[1]


def test_a_library_gives_the_same_through_its_own_resize(model, tmp_path):
    write_sample(tmp_path, 16, 1)
    flags = {"targets": ("linux",), "no_cache": True}
    ldrdeploy.calibrate(model, tmp_path / "saved", calibration=tmp_path / "calibration", **flags)
    ldrdeploy.compile_saved(tmp_path / "saved", tmp_path / "release", **flags)
    with pytest.warns(UserWarning):
        native = ldrdeploy.load(tmp_path / "release")
    in_numpy = Locator(lambda rgb: native.runner(rgb), native.size, native.class_heads)
    rgba = np.random.default_rng(0).integers(0, 256, (90, 130, 4), np.uint8)
    for frame in (rgba, rgba[..., 0], rgba[..., 2::-1], rgba[::-1], np.rot90(rgba), rgba[:1, :1]):
        for rotation in (0, 90, 180, 270):
            expected = in_numpy(frame, rotation).corners
            np.testing.assert_array_equal(native(frame, rotation).corners, expected)


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
def test_a_real_card_in_all_four_rotations(shared, rotation):
    options = ldrdeploy.ModelOptions("imagenet", corner_order=("tl", "tr", "br", "bl"))
    locator = ldrdeploy.load(shared / "models" / "doccornernet_lean.onnx", options=options)
    (sample,) = load_dataset(shared / "data" / "midv500")
    upright = np.asarray(Image.open(sample.path))
    frame = np.rot90(upright, rotation // 90)
    crop = locator(frame, rotation).rectify(frame, (80, 50)).astype(int)
    assert geometry.jaccard(sample.corners, locator(upright).corners) > 0.97
    assert np.abs(crop - locator(upright).rectify(upright, (80, 50))).mean() < 1
