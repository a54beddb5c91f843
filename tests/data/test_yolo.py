from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ldrdeploy import geometry
from ldrdeploy.core.errors import DataError
from ldrdeploy.data import load_dataset
from ldrdeploy.data.formats import yolo
from ldrdeploy.data.labels import Label, Shape
from tests.data.writers import SIZE, TRUTH, image, joined, text

QUAD = np.divide(TRUTH["upright"], SIZE)
LINE = f"0 {joined(QUAD, ' ')}\n"
LIKE_A_POSE = [0.44, 0.46, 0.425, 0.69, 0.49, 0.70, 0.55, 0.71, 0.57, 0.48, 0.44, 0.46]
"""A polygon whose last four points lie in the box that its first two would describe."""


def pose(quad, flags=(), margin=0.0):
    low, high = (quad.min(0) - margin).clip(0, 1), (quad.max(0) + margin).clip(0, 1)
    marks = np.c_[quad, flags] if len(flags) else quad
    return np.r_[(low + high) / 2, high - low, marks.ravel()]


def with_midpoints(quad, count):
    """The same outline, in `count` points."""
    sides = np.array_split(np.arange(count), 4)
    ends = zip(quad, np.roll(quad, -1, 0), sides, strict=True)
    return np.concatenate([np.linspace(a, b, len(side), endpoint=False) for a, b, side in ends])


def load(folder, lines, description=""):
    for index, values in enumerate(lines):
        image(folder / "images" / f"{index}.jpg")
        text(folder / "labels" / f"{index}.txt", f"0 {joined(values, ' ')}\n")
    return load_dataset(text(folder / "cards.yaml", f"val: images\n{description}"))


def test_a_polygon_that_could_be_a_pose(tmp_path):
    (sample,) = load(tmp_path, [LIKE_A_POSE])
    corners = np.reshape(LIKE_A_POSE, (-1, 2))[[0, 1, 3, 4]] * SIZE
    np.testing.assert_allclose(sample.corners, corners, atol=0.5)


def test_polygons_of_any_length(tmp_path):
    for sample in load(tmp_path, [with_midpoints(QUAD, n) for n in (4, 5, 6, 7, 8, 300)]):
        np.testing.assert_allclose(sample.corners, TRUTH["upright"], atol=0.01)


@settings(max_examples=200)
@given(st.integers(0, 2**32), st.sampled_from(["pose", "flagged pose", 6, 8]))
def test_poses_and_polygons_are_told_apart(seed, kind):
    random = np.random.default_rng(seed)
    lines, expected = [], []
    for _ in range(3):
        angles = random.uniform(0, 7) + np.pi / 2 * (np.arange(4) + random.uniform(-0.2, 0.2, 4))
        radius = random.uniform(0.05, 0.45)
        quad = random.uniform(0.3, 0.7, 2) + radius * np.c_[np.cos(angles), np.sin(angles)]
        if isinstance(kind, int):
            expected.append(np.roll(with_midpoints(quad, kind), random.integers(kind), 0))
            lines.append(expected[-1])
        else:
            flags = random.integers(1, 3, 4) if kind == "flagged pose" else ()
            expected.append(quad)
            lines.append(pose(quad, flags, random.uniform(0, 0.1)))
    labels = [Label(Path("a.txt"), "", "a", [Shape(line.reshape(-1, 2), "0")]) for line in lines]
    settled = yolo.settle(labels, {"names": ["card"]})
    np.testing.assert_array_equal([label.shapes[0].points for label in settled], expected)


def test_the_description_declares_poses_and_names_their_corners(tmp_path):
    order = [2, 0, 1, 3]
    names = ", ".join(geometry.CORNER_NAMES[index] for index in order)
    description = f"kpt_shape: [4, 2]\nnames: [card]\nkpt_names:\n  0: [{names}]"
    dataset = load(tmp_path, [np.r_[0.5, 0.5, 0.1, 0.1, QUAD[order].ravel()]], description)
    np.testing.assert_allclose(dataset[0].corners, TRUTH["upright"])
    assert (dataset.own_corners, dataset[0].class_name) == (True, "card")


@pytest.mark.parametrize(
    ("lines", "description", "message"),
    [
        ([QUAD, QUAD, pose(QUAD, [2] * 4)], "", r"2.txt, line 1 is a box with keypoints, among"),
        ([pose(QUAD), pose(QUAD), QUAD], "", r"2.txt, line 1 .* It has 9 numbers"),
        ([pose(with_midpoints(QUAD, 6), [2] * 6)], "", "It has 23 numbers"),
        ([pose(with_midpoints(QUAD, 5))], "", "It has 15 numbers"),
        ([pose(with_midpoints(QUAD, 6))], "kpt_shape: [6, 2]", r"kpt_shape is \[6, 2\]"),
        ([pose(QUAD, [2, 2, 0, 2])], "", "leaves a corner unlabelled"),
    ],
)
def test_lines_that_do_not_fit_the_set_are_refused(tmp_path, lines, description, message):
    with pytest.raises(DataError, match=message):
        load(tmp_path, lines, description)


@pytest.fixture
def splits(tmp_path):
    for name in ("train/a", "val/a", "val/b", "val/empty/c"):
        image(tmp_path / "images" / f"{name}.jpg")
        if "empty" not in name:
            text(tmp_path / "labels" / f"{name}.txt", LINE)
    return tmp_path


def found(path):
    return {sample.path.relative_to(path.parent).as_posix() for sample in load_dataset(path)}


@pytest.mark.parametrize("prefix", ["", "./", "data/", "/content/cards/", "C:\\cards\\"])
def test_a_list_gives_only_its_own_images(splits, prefix):
    names = ["images/val/a.jpg", "images/val/empty/c.jpg"]
    listing = text(splits / "val.txt", "".join(f"{prefix}{name}\n" for name in names))
    description = text(splits / "data.yaml", "train: train.txt\nval: val.txt")
    assert found(description) == found(listing) == set(names)
    assert [sample.corners is None for sample in load_dataset(description)] == [False, True]


@pytest.mark.parametrize(
    ("description", "count"),
    [
        ("val: images/val", 3),
        ("val: ../images/val", 3),
        ("path: /content/cards\nval: images/val", 3),
        ("val: /content/cards/images/val", 3),
        ("val: [images/val, images/train]", 4),
        ("train: images/train", 1),
    ],
)
def test_splits_however_they_are_written(splits, description, count):
    assert len(found(text(splits / "data.yaml", description))) == count


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("train: images/train\ntest: images/val", "has no `val`"),
        ("val: valid/images", "valid/images for validation, which does not exist"),
        ("val: images/val/empty", "none has a label file"),
        ("val: val.txt", r"val.txt, line 1: the image images/train/b.jpg is not in"),
    ],
)
def test_splits_that_cannot_be_followed(splits, description, message):
    text(splits / "val.txt", "images/train/b.jpg")
    with pytest.raises(DataError, match=message):
        load_dataset(text(splits / "data.yaml", description))
