import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldrdeploy.data.resize import METHODS, resize, taps
from ldrdeploy.errors import InputError

sides = st.integers(1, 70)


def noise(width, height):
    return np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)


def test_the_integers_that_the_frame_entry_points_repeat():
    assert [part.tolist() for part in taps(5, 3)] == [[0, 2, 3], [1, 3, 4], [43, 0, 85]]
    grey = np.uint8([[0, 1], [0, 0]])[..., None]
    assert resize(grey, (1, 1)).item() == 1
    grey = np.uint8([[10, 200, 31, 7, 255]])[..., None]
    assert resize(grey, (3, 1)).ravel().tolist() == [74, 31, 172]


@given(sides, sides, sides, sides)
def test_it_is_half_pixel_bilinear_to_within_its_rounding(width, height, new_width, new_height):
    image, size = noise(width, height), (new_width, new_height)
    exact = cv2.resize(image.astype(np.float32), size, interpolation=cv2.INTER_LINEAR)
    assert np.abs(resize(image, size) - exact).max() <= 3


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_any_view_and_keeps_an_image_of_the_right_size(method, turns):
    view = np.rot90(noise(40, 30), turns)[..., ::-1]
    np.testing.assert_array_equal(resize(view, view.shape[1::-1], method), view)
    small = resize(view, (7, 9), method)
    assert small.flags.c_contiguous
    np.testing.assert_array_equal(small, resize(view.copy(), (7, 9), method))


steps = st.sampled_from([1, -1, 2, -3])


@given(st.permutations(range(3)), steps, steps, steps, st.booleans(), sides)
def test_any_layout_in_memory_gives_the_same(axes, down, across, deep, grey, side):
    stored = np.random.default_rng(0).integers(0, 256, (13, 14, 15), np.uint8)
    view = stored.transpose(axes)[::down, ::across, ::deep][..., :3]
    view = np.broadcast_to(view[..., :1], view.shape) if grey else view
    np.testing.assert_array_equal(resize(view, (side, 5)), resize(view.copy(), (side, 5)))


def test_an_unknown_method_lists_the_others():
    with pytest.raises(InputError, match="pillow-bilinear"):
        resize(noise(2, 2), (1, 1), "lanczos")
