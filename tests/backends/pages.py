"""A photo of a page whose corners are known, and two models that find it only roughly."""

import cv2
import numpy as np

from ldrdeploy.graph import Graph, ops
from tests.backends.graphs import Sketch

SIZE = (384, 288)
CORNERS = np.array([[90.0, 50], [70, 240], [310, 250], [290, 40]])
ROUGH = CORNERS + np.array([[3, -2], [2, 3], [-3, 2], [3, 3]])
PAPER, INK = (230, 225, 215), (200, 40, 30)


def photo():
    """The page has a red dot in the middle of its top-left quarter."""
    fine = np.full((SIZE[1] * 8, SIZE[0] * 8, 3), (50, 60, 80), np.uint8)
    cv2.fillConvexPoly(fine, np.int32(CORNERS * 8), PAPER)
    cv2.circle(fine, np.int32([9, 3, 1, 3] @ CORNERS / 2).tolist(), 60, INK, -1)
    return cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA)


def check_rectified(rgb):
    """Whether this is the page, upright, with nothing of the desk but at its very edge."""
    height, width, _ = rgb.shape
    assert np.abs(rgb[height // 4, width // 4] - np.array(INK)).max() < 8
    assert np.abs(rgb[height // 2 : -3, 3:-3] - np.array(PAPER)).max() < 8


def corner_model():
    """It answers ROUGH, whatever it sees."""
    sketch = Sketch(size=(32, 24))
    pooled = sketch.add(ops.Reduce("mean", (1, 2)), sketch.image, shape=(3, 1, 1))
    layer = ops.Conv(np.zeros((8, 3, 1, 1), np.float32), np.float32(ROUGH / SIZE).ravel())
    return sketch.graph(sketch.add(layer, pooled, shape=(8, 1, 1)))


def mask_model():
    """It takes whatever is bright in red for the page."""
    sketch = Sketch(size=(64, 48))
    layer = ops.Conv(np.float32([0.05, 0, 0]).reshape(1, 3, 1, 1), np.float32([-7]))
    mask = sketch.add(ops.Unary("sigmoid"), sketch.add(layer, sketch.image, shape=(1, 48, 64)))
    return Graph(tuple(sketch.nodes), {"mask": mask.name})
