"""Which frames count as one, decided by what they show."""

import shutil

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy.core.errors import DataError
from ldrdeploy.data import Traces, find_repeats, held_out, load_dataset, repeats, split
from ldrdeploy.data.likeness import Likeness, compare, sign
from tests.data.writers import HEADER, counting_video

WIDTH, HEIGHT = 400, 300


def page(seed, mat=False):
    """A page of its own words, always in the same place and light, as a scanner's rig gives."""
    random = np.random.default_rng(seed)
    image = np.full((HEIGHT, WIDTH, 3), 50, np.uint8)
    if mat:
        image = cv2.resize(
            np.random.default_rng(0).integers(20, 90, (40, 50, 3), np.uint8), (400, 300)
        )
    paper = np.full((240, 240, 3), 225, np.uint8)
    for line in range(14):
        words = ("".join(random.choice(list("abdeghimnost"), n)) for n in random.integers(2, 8, 9))
        cv2.putText(paper, " ".join(words), (8, 20 + 16 * line), 0, 0.4, (30,) * 3, 1, cv2.LINE_AA)
    image[30:270, 80:320] = paper
    return noisy(image, seed)


def noisy(image, seed):
    noise = np.random.default_rng(seed).standard_normal(image.shape, np.float32)
    return (image + 2 * noise).clip(0, 255).astype(np.uint8)


def filmed(image, moment):
    """The scene as a camera that drifts and turns sees it at some moment."""
    matrix = cv2.getRotationMatrix2D((WIDTH / 2, HEIGHT / 2), 0.8 * moment, 1 + 0.005 * moment)
    matrix[:, 2] += (3 * moment, 2 * moment)
    moved = cv2.warpAffine(image, matrix, (WIDTH, HEIGHT), borderMode=cv2.BORDER_REFLECT)
    return noisy(moved, moment)


def read(folder, images, clips=None):
    """Save the images by name, and read them with a `clip` column if `clips` are given."""
    folder.mkdir(exist_ok=True)
    for name, image in images.items():
        cv2.imwrite(str(folder / name), image)
    if clips is None:
        return find_repeats(load_dataset(folder, labelled=False))
    rows = [
        f"{name},9,9,9,30,30,30,30,9,1,{clip}" for name, clip in zip(images, clips, strict=True)
    ]
    (folder / "labels.csv").write_text("\n".join([f"{HEADER},clip", *rows]), encoding="utf-8")
    return find_repeats(load_dataset(folder / "labels.csv"))


def counts(dataset):
    return len({one.clip for one in dataset}), len({one.picture for one in dataset})


@settings(max_examples=15)
@given(st.integers(0, 999), st.integers(50, 95), st.floats(0.7, 2), st.booleans())
def test_a_picture_saved_again_is_the_same_and_another_page_is_not(seed, quality, scale, mat):
    original = page(seed, mat)
    resized = cv2.resize(original, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
    saved = cv2.imdecode(cv2.imencode(".jpg", resized, [cv2.IMWRITE_JPEG_QUALITY, quality])[1], 1)
    assert compare(sign(original), sign(saved)) == Likeness.SAME_PICTURE
    assert compare(sign(original), sign(filmed(original, 2) // 2)) == Likeness.SAME_SCENE
    assert compare(sign(original), sign(page(seed + 1, mat))) == Likeness.DIFFERENT


def test_copies_are_one_picture_whatever_their_format_or_stated_clip(tmp_path):
    images = {"a.png": page(0), "b.jpg": page(0), "c.bmp": page(0), "d.png": page(1)}
    dataset = read(tmp_path, images, clips="wxyz")
    assert counts(dataset) == (2, 2)
    assert "count once (b.jpg repeats a.png and 1 more)" in dataset.notes[0]


def test_a_video_saved_as_images_is_one_clip_under_any_names(tmp_path):
    order = np.random.default_rng(0).permutation(24)
    images = {f"{n}.jpg": filmed(page(i // 12), i % 12) for i, n in enumerate(order)}
    dataset = read(tmp_path, images)
    assert counts(dataset) == (2, 24)
    assert "`clip` column" in dataset.notes[0]
    first_video = [i for i, one in enumerate(dataset) if int(one.name[:-4]) in order[:12]]
    with pytest.raises(DataError, match=r"All frames belong to one clip.*`clip` column"):
        split(dataset.subset(first_video))


def test_stated_clips_overrule_the_guess(tmp_path):
    images = {f"{moment}.png": filmed(page(0), moment) for moment in range(4)}
    dataset = read(tmp_path, images, clips="aabb")
    assert (counts(dataset), dataset.notes) == ((2, 4), ())


@pytest.mark.parametrize("mat", [False, True])
def test_pages_from_one_rig_stay_apart_though_named_like_a_video(tmp_path, mat):
    dataset = read(tmp_path, {f"frame_{n:04}.jpg": page(n, mat) for n in range(20)})
    assert (counts(dataset), dataset.notes) == ((20, 20), ())


def test_spellings_of_a_clip_are_one(tmp_path):
    clips = ["caf\u00e9 1", "cafe\u0301 1", "CAF\u00c9  1", "other"]
    dataset = read(tmp_path, {f"{n}.png": page(n) for n in range(4)}, clips)
    assert counts(dataset) == (2, 4)
    assert "case, spacing or Unicode form" in dataset.notes[0]


def test_whatever_repeats_the_calibration_is_held_out_also_from_stored_traces(tmp_path):
    calibration = {"a.png": page(0), "b.png": page(1), "c.png": page(2), "d.png": page(3)}
    traces = Traces.of(read(tmp_path / "calibration", calibration))
    traces.save(tmp_path / "traces.npz")
    data = {"again.jpg": page(0), "later.png": filmed(page(1), 2), "new.png": page(4)}
    data |= {"latest.png": filmed(page(1), 4)}
    (tmp_path / "data").mkdir()
    shutil.copy(tmp_path / "calibration/c.png", tmp_path / "data/copy.png")
    dataset = read(tmp_path / "data", data)
    for known in (traces, Traces.load(traces.keys, tmp_path / "traces.npz")):
        kept = held_out(dataset, known)
        assert [sample.name for sample in kept] == ["new.png"]
        assert "4 frames were left out" in kept.notes[-1] and "`clip` column" in kept.notes[-1]


def test_a_clip_that_both_label_files_name_is_held_out_whole(tmp_path):
    traces = Traces.of(read(tmp_path / "one", {"a.png": page(0)}, ["Desk"]))
    dataset = read(tmp_path / "two", {"b.png": page(1), "c.png": page(2)}, ["desk", "sofa"])
    assert [sample.name for sample in held_out(dataset, traces)] == ["c.png"]


def test_other_frames_of_a_video_file_are_held_out(tmp_path):
    dataset = load_dataset(counting_video(tmp_path / "a.avi"), labelled=False)
    with pytest.raises(DataError, match="never gate"):
        held_out(dataset.subset([2, 3]), Traces.of(dataset.subset([0])))


def test_comparisons_grow_in_proportion_to_the_frames(monkeypatch):
    """Frames that all look alike from afar are the worst case: each is worth comparing."""
    random, compared = np.random.default_rng(0), []
    monkeypatch.setattr(repeats, "compare", lambda *_: compared.append(1) or Likeness.DIFFERENT)
    blank = sign(page(0))
    layouts = blank.layout + random.integers(0, 3, (2000, 8, 8, 3), np.uint8)
    repeats.same_pictures([blank._replace(layout=layout) for layout in layouts])
    assert 2000 < len(compared) <= 8 * 2000
