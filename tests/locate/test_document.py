import json
from pathlib import Path

import numpy as np
import pytest

from ldrdeploy.core.errors import InputError
from ldrdeploy.locate import Document

VECTORS = json.loads((Path(__file__).parents[1] / "vectors" / "documents.json").read_text())


def close_to(expected):
    return pytest.approx(expected, rel=VECTORS["tolerance"], abs=VECTORS["tolerance"])


@pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])
def test_the_vectors_that_every_language_is_held_to(case):
    document = Document(np.reshape(case["corners"], (4, 2)), case["scores"], case["class_heads"])
    for name in ("present", "class_index", "classes", "orientation"):
        assert getattr(document, name) == case[name]
    assert list(document.rectified_size) == case["rectified_size"]
    assert document.confidence == close_to(case["confidence"])
    assert document.angle == close_to(case["angle"])
    assert document.distance_to(case["guide"]) == close_to(case["distance"])
    matrix = document.homography(tuple(case["size"]))
    if case["homography"] is None:
        assert matrix is None
    else:
        assert matrix.ravel().tolist() == close_to(case["homography"])


@pytest.mark.parametrize("turns", range(4))
def test_rectifying_gives_back_the_page_pixel_for_pixel(turns):
    page = np.random.default_rng(0).integers(0, 256, (30, 20, 3), np.uint8)
    lying = np.rot90(page, turns)
    frame = np.pad(lying, ((5, 9), (7, 3), (0, 0)))
    box = np.array([[0, 0], [0, 1], [1, 1], [1, 0]]) * lying.shape[1::-1] + (7, 5)
    document = Document(np.roll(box, -turns, 0))
    assert document.orientation == -90 * turns % 360
    np.testing.assert_array_equal(document.rectify(frame), page)


def test_crossed_corners_are_not_rectified():
    with pytest.raises(InputError, match="not convex"):
        Document(np.array([[0, 0], [9, 9], [0, 9], [9, 0]])).rectify(np.zeros((9, 9, 3), np.uint8))
