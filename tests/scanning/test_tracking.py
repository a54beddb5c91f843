"""The core's tracker, on made-up measurements at 30 frames a second."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ldrdeploy.codegen.library.camera import Found
from ldrdeploy.codegen.library.core import load_core, new_tracker
from ldrdeploy.core.errors import InputError

PAGE = np.array([[600.0, 150], [540, 930], [1300, 950], [1240, 170]])
CERTAINTY = (0.125, 0.25, 0.5, 0.75)


def follow(measured, seconds=None):
    """The tracked corners (NaN where absent), whether each frame is steady, and the documents."""
    core, state, documents, steady = load_core(), new_tracker(), [], []
    seconds = np.arange(len(measured)) / 30 if seconds is None else seconds
    for corners, time in zip(measured, seconds, strict=True):
        found = Found() if corners is None else Found(tuple(corners.flat), CERTAINTY, 0.75, 1, 2)
        steady.append(core.track(state, time, found))
        documents.append(found)
    corners = [one.corners[:] if one.present else [np.nan] * 8 for one in documents]
    return np.reshape(corners, (-1, 4, 2)), np.array(steady), documents


def noisy(corners, deviation):
    return corners + np.random.default_rng(0).normal(0, deviation, np.shape(corners))


def sliding(count, speed=8):
    return PAGE + np.arange(count)[:, None, None] * np.array([speed, 0])


def jitter(corners):
    return np.linalg.norm(np.diff(corners, axis=0), axis=-1).mean()


@pytest.mark.parametrize("deviation", [0.1, 0.8])
def test_a_still_page_stops_moving(deviation):
    corners, steady, _ = follow(noisy([PAGE] * 120, deviation))
    assert jitter(corners[15:]) < 0.06 * deviation
    assert np.abs(corners[-1] - PAGE).max() < 0.4 * deviation
    assert not steady[:14].any()
    assert steady[17:].all()


@pytest.mark.parametrize("deviation", [0, 0.2, 1])
def test_a_page_that_starts_to_move_is_followed_within_half_a_frame(deviation):
    truth = np.concatenate([[PAGE] * 40, sliding(40)])
    corners, steady, _ = follow(noisy(truth, deviation))
    lags = (truth - corners)[..., 0].mean(1) / 8
    assert lags[43:].max() < 0.5
    assert steady[39]
    assert not steady[43:].any()


def test_turning_and_zooming_about_the_centre_are_movement_too():
    offsets = (PAGE - PAGE.mean(0)) @ [1, 1j]
    for change in (np.exp(0.015j), 1.012):
        moved = offsets * change ** np.arange(40)[:, None]
        truth = PAGE.mean(0) + np.stack([moved.real, moved.imag], -1)
        corners, steady, _ = follow(noisy(truth, 0.2))
        assert np.abs(corners - truth)[5:].max() < 2
        assert not steady.any()


def test_a_slow_drift_is_not_left_behind():
    truth = sliding(150, 0.2)
    assert np.abs(follow(noisy(truth, 0.2))[0] - truth).max() < 1.5


def test_it_settles_where_the_page_stops():
    truth = np.concatenate([sliding(20), sliding(20)[[-1] * 30]])
    corners, steady, _ = follow(noisy(truth, 0.2))
    assert np.abs(corners - truth)[22:].max() < 0.8
    assert 33 <= steady.argmax() <= 37


def test_one_wrong_side_hardly_shows_but_a_lasting_change_is_taken():
    shifted = np.add(PAGE, [[10, 0], [10, 0], [0, 0], [0, 0]])
    corners, *_ = follow(noisy([PAGE] * 50 + [shifted] + [PAGE] * 49 + [shifted] * 20, 0.2))
    assert np.abs(corners[40:100] - PAGE).max() < 0.6
    assert np.abs(corners[-1] - shifted).max() < 1


@pytest.mark.parametrize("lost", [None, PAGE * np.nan, PAGE * 1e30, PAGE[[0, 2, 1, 3]]])
def test_it_rides_over_a_lost_frame(lost):
    corners, steady, documents = follow([PAGE] * 30 + [lost] + [PAGE])
    np.testing.assert_array_equal(corners, [PAGE] * 32)
    assert list(steady[29:]) == [True, False, True]
    assert (documents[30].class_index, documents[30].confidence) == (2, 0.75)
    assert not any(documents[30].certainty)


def test_a_moving_page_keeps_moving_while_it_is_lost():
    truth = sliding(24)
    corners, *_ = follow([*truth[:20], None, None, *truth[22:]])
    assert np.abs(corners - truth)[10:].max() < 1


def test_one_lost_frame_is_forgiven_at_two_frames_a_second():
    corners, *_ = follow([PAGE, PAGE, None, None], np.arange(4) / 2)
    assert list(np.isnan(corners[:, 0, 0])) == [False, False, False, True]


def test_a_document_that_has_left_is_dropped_and_the_next_starts_afresh():
    corners, steady, _ = follow([PAGE] * 30 + [None] * 10 + [PAGE + 20])
    assert list(np.isnan(corners[30:40, 0, 0])) == [False] * 7 + [True] * 3
    np.testing.assert_array_equal(corners[40], PAGE + 20)
    assert not steady[30:].any()


def test_another_document_is_taken_at_once():
    corners, steady, _ = follow([PAGE] * 30 + [PAGE / 3])
    np.testing.assert_allclose(corners[30], PAGE / 3, atol=1e-4)
    assert not steady[30]


@pytest.mark.parametrize(
    ("order", "sides"),
    [([1, 2, 3, 0], [3, 0, 1, 2]), ([2, 3, 0, 1], [2, 3, 0, 1]), ([0, 3, 2, 1], [3, 2, 1, 0])],
)
def test_corners_keep_their_order_and_certainties_follow_their_sides(order, sides):
    corners, steady, documents = follow([PAGE] * 20 + [PAGE[order]] * 40)
    np.testing.assert_array_equal(corners, [PAGE] * 60)
    assert steady[20:].all()
    assert documents[-1].certainty[:] == [CERTAINTY[side] for side in sides]


def test_a_wrong_order_in_the_first_frame_is_not_kept_for_ever():
    corners, *_ = follow([PAGE[[2, 3, 0, 1]]] + [PAGE] * 40)
    np.testing.assert_array_equal(corners[-1], PAGE)


@pytest.mark.parametrize("rate", [10, 30, 120])
def test_steadiness_takes_the_same_time_at_any_frame_rate(rate):
    seconds = 1.7e9 + np.arange(rate) / rate
    _, steady, _ = follow(noisy([PAGE] * rate, 0.5), seconds)
    assert 0.49 < steady.argmax() / rate < 0.61


def test_a_stuck_clock_neither_freezes_the_outline_nor_makes_it_steady():
    corners, steady, _ = follow([*[PAGE] * 30, *sliding(20), *[None] * 10], np.zeros(60))
    assert np.abs(corners[49] - sliding(20)[-1]).max() < 1
    assert np.isnan(corners[-1]).all()
    assert not steady.any()


@pytest.mark.parametrize("jump", [-0.5, 5])
def test_a_jump_in_time_starts_afresh(jump):
    corners, steady, _ = follow([PAGE] * 30 + [PAGE + 3], [*np.arange(30) / 30, 1 + jump])
    np.testing.assert_array_equal(corners[30], PAGE + 3)
    assert not steady[30]


@pytest.mark.parametrize("seconds", [np.nan, np.inf])
def test_a_timestamp_must_be_a_number(seconds):
    with pytest.raises(InputError, match="out of range"):
        follow([PAGE], [seconds])


@given(st.integers(0, 2**32))
def test_a_present_document_always_has_finite_corners(seed):
    rng = np.random.default_rng(seed)
    scales = rng.choice([0, 1, 1, 30, 1e3, 1e30, np.nan], 60)
    measured = PAGE + rng.normal(0, 1, (60, 4, 2)) * scales[:, None, None]
    seconds = np.cumsum(rng.choice([0, 1e-12, 0.03, 0.03, 0.9, -0.01], 60))
    *_, documents = follow(measured, seconds)
    assert all(np.isfinite(one.corners[:]).all() for one in documents if one.present)
    assert all(one.present for one, scale in zip(documents, scales, strict=True) if scale <= 1)
