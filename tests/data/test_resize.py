import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.frames import original
from ldrdeploy.core.errors import InputError
from ldrdeploy.data.resize import FILTERS, METHODS, filter_weights, resize, taps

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


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ((1920, 1080), (224, 224)),
        ((600, 800), (128, 96)),
        ((448, 448), (224, 224)),
        ((250, 230), (224, 224)),
        ((100, 90), (224, 224)),
        ((640, 480), (512, 512)),
        ((3, 1), (7, 9)),
    ],
)
def test_a_filter_is_within_a_level_of_its_library(method, old, new):
    """Pillow clips bicubic's overshoot after each axis, so its noise avoids black and white."""
    image = noise(*old) // 2 + 64 if method == "pillow-bicubic" else noise(*old)
    difference = resize(image, new, method) - np.array(original(method, image, new)(), int)
    assert np.abs(difference).max() <= 1
    assert abs(difference.mean()) < 0.2


@given(sides, sides)
def test_nearest_takes_the_pixel_that_holds_each_centre(source, target):
    """Where a centre is just between two pixels, OpenCV's choice depends on how floats round."""
    numbers = np.arange(source, dtype=np.uint8)[None, :, None]
    taken = resize(numbers, (target, 1), "nearest").ravel()
    twice_centres = (2 * np.arange(target) + 1) * source
    np.testing.assert_array_equal(taken, twice_centres // (2 * target))
    by_opencv = cv2.resize(numbers, (target, 1), interpolation=cv2.INTER_NEAREST_EXACT).ravel()
    assert ((taken == by_opencv) | (twice_centres % (2 * target) == 0)).all()


def test_the_weights_that_the_frame_entry_points_repeat():
    weights = {name: filter_weights(5, 2, one, False)[0].tolist() for name, one in FILTERS.items()}
    assert weights == {
        "area": [819, 819, 410, 0, 0],
        "bicubic": [464, 1800, -216, 0, 0],
        "pillow-bilinear": [652, 837, 466, 93, 0],
        "pillow-bicubic": [711, 851, 490, 60, -64],
    }


@given(st.sampled_from(list(FILTERS)), st.integers(1, 500), sides, st.booleans())
def test_weights_add_up_to_one_and_sums_fit_32_bits(method, source, target, enlarged):
    weights = filter_weights(source, target, FILTERS[method], enlarged).astype(int)
    assert (weights.sum(axis=1) == 2048).all()
    above, below = weights.clip(min=0).sum(axis=1).max(), weights.clip(max=0).sum(axis=1).min()
    assert 255 * (above**2 + below**2) + 2**21 < 2**31


@given(st.sampled_from(list(FILTERS)), sides, sides, sides, sides)
def test_the_floats_give_just_what_integers_would(method, width, height, new_width, new_height):
    image, enlarged = noise(width, height), width < new_width or height < new_height
    down = filter_weights(height, new_height, FILTERS[method], enlarged).astype(int)
    across = filter_weights(width, new_width, FILTERS[method], enlarged).astype(int)
    sums = down @ image.transpose(2, 0, 1) @ across.T
    expected = ((sums + 2**21) >> 22).clip(0, 255).transpose(1, 2, 0)
    np.testing.assert_array_equal(resize(image, (new_width, new_height), method), expected)


@pytest.mark.parametrize("turns", range(4))
@pytest.mark.parametrize("method", METHODS)
def test_every_method_takes_any_view_and_keeps_an_image_of_the_right_size(method, turns):
    view = np.rot90(noise(40, 30), turns)[..., ::-1]
    np.testing.assert_array_equal(resize(view, view.shape[1::-1], method), view)
    small = resize(view, (7, 9), method)
    assert small.flags.c_contiguous
    np.testing.assert_array_equal(small, resize(view.copy(), (7, 9), method))


steps = st.sampled_from([1, -1, 2, -3])


@pytest.mark.parametrize("method", ["bilinear", "nearest", "pillow-bicubic"])
@given(st.permutations(range(3)), steps, steps, steps, st.booleans(), sides, st.integers(1, 3))
def test_any_layout_in_memory_gives_the_same(
    method, axes, down, across, deep, grey, side, channels
):
    stored = np.random.default_rng(0).integers(0, 256, (13, 14, 15), np.uint8)
    view = stored.transpose(axes)[::down, ::across, ::deep][..., :channels]
    view = np.broadcast_to(view[..., :1], view.shape) if grey else view
    expected = resize(view.copy(), (side, 5), method)
    np.testing.assert_array_equal(resize(view, (side, 5), method), expected)


def test_an_unknown_method_lists_the_others():
    with pytest.raises(InputError, match="pillow-bilinear"):
        resize(noise(2, 2), (1, 1), "lanczos")
