"""The accuracy gates, on predictions that are made up so that the right verdict is known."""

from dataclasses import replace
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from ldrdeploy import geometry
from ldrdeploy.core.subject import FLOAT
from ldrdeploy.data import Dataset, Frame, Sample
from ldrdeploy.gates.accuracy import gate_artifact, gate_float, gate_orientation
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.verdict import Status, Verdict
from ldrdeploy.scoring.orientation import orientation
from ldrdeploy.scoring.predictions import Predictions, predict
from ldrdeploy.scoring.scorer import Scorer
from ldrdeploy.scoring.statistics import Selection

NAMES = geometry.CORNER_NAMES
PAGE = 0.25 + geometry.UNIT_SQUARE / 2


def scene(count=400, clip_length=1, labelled=True):
    """A dataset of two classes, the second of them rare, and a float model that is right."""
    quads = PAGE + np.random.default_rng(0).uniform(-0.05, 0.05, (count, 4, 2))
    kinds = np.where(np.arange(count) < 5, 2, 1)
    samples = tuple(
        Sample(f"{i}.jpg", Path(), (100, 100), f"{i // clip_length}", None, quad * 100, k, f"k{k}")
        for i, (quad, k) in enumerate(zip(quads, kinds, strict=True))
    )
    flags = np.ones(count, bool)
    reference = Predictions(quads, flags, kinds[:, None], flags, np.full(count, np.nan))
    return Scorer(Dataset(samples, labelled), reference, (200, 100)), reference


def judged(scorer, predictions):
    record = scorer.accuracy("it", predictions, "host", "")
    verdict = gate_artifact(record, Limits())
    return record, {check.gate: check.status for check in verdict.problems}


def gate_corner_order(*arguments):
    return gate_orientation(orientation(*arguments))


def changed(array, where, value):
    array = array.copy()
    array[where] = value
    return array


@given(st.lists(st.floats(-1, 1), min_size=2, max_size=30))
def test_independent_frames_get_students_interval(values):
    interval = Selection.of(range(len(values))).mean(values)
    margin = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    assert interval.high - interval.value == pytest.approx(margin, abs=1e-9)


def test_the_interval_covers_the_mean_where_frames_of_uneven_clips_agree():
    random = np.random.default_rng(1)
    clips = np.repeat(np.arange(12), random.integers(5, 200, 12))
    draws = (random.normal(size=12)[clips] + random.normal(0, 0.1, len(clips)) for _ in range(600))
    intervals = [Selection.of(clips).mean(values) for values in draws]
    assert 0.93 < np.mean([one.low <= 0 <= one.high for one in intervals]) < 0.99


@pytest.mark.parametrize(("shift", "problems"), [(0.0002, {}), (0.01, {"max-drop": Status.FAIL})])
def test_drop_and_drift(shift, problems):
    scorer, reference = scene()
    record, found = judged(
        scorer, replace(reference, corners=reference.corners + np.array([shift, 0]))
    )
    assert found == problems
    assert record.drift_mean == pytest.approx(shift * 200)
    assert record.drop.value == pytest.approx(4 * shift, rel=0.1)


def test_one_bad_clip_is_one_observation_however_long():
    for clip_length, status in ((1, Status.FAIL), (100, Status.UNDECIDED)):
        scorer, reference = scene(clip_length=clip_length)
        corners = changed(reference.corners, slice(100), reference.corners[:100] + 0.01)
        assert judged(scorer, replace(reference, corners=corners))[1] == {"max-drop": status}


@pytest.mark.parametrize("order", [(1, 2, 3, 0), (2, 3, 0, 1), (0, 3, 2, 1)])
def test_reordered_corners_fail_though_jaccard_is_blind_to_them(order):
    scorer, reference = scene()
    record, found = judged(scorer, replace(reference, corners=reference.corners[:, order]))
    assert record.jaccard.value == pytest.approx(1)
    assert found == {"corner-order": Status.FAIL}


@pytest.mark.parametrize(
    ("frames", "problems"),
    [(slice(50, 52), {}), (slice(50, 70), {"class": "fail"}), (slice(5), {"class": "fail"})],
    ids=["chance", "significant", "all of a rare class"],
)
def test_wrong_classes(frames, problems):
    scorer, reference = scene()
    classes = changed(reference.classes, frames, 3)
    assert judged(scorer, replace(reference, classes=classes))[1] == problems


def test_missed_documents_fail_while_the_mean_drop_is_within_its_limit():
    scorer, reference = scene(5000)
    present = changed(reference.present, slice(50, 62), False)
    record, found = judged(scorer, replace(reference, present=present))
    assert found == {"presence": Status.FAIL}
    assert [(row.name, row.missed) for row in record.classes] == [("k1", 12), ("k2", 0)]


def test_nan_is_a_failure_and_never_no_document():
    scorer, reference = scene(5000)
    frame = Frame(scorer.dataset[0], np.empty(0))
    broken = predict(frame, {"corners": np.full(8, np.nan), "scores": np.full(2, np.nan)}, (2,))
    finite = changed(reference.finite, 9, broken.finite)
    assert judged(scorer, replace(reference, finite=finite))[1] == {"finite": Status.FAIL}


@pytest.mark.parametrize(
    ("count", "clip_length", "shift", "status"),
    [
        (400, 1, 0, "pass"),
        (18, 1, 0, "undecided"),
        (400, 400, 0, "undecided"),
        (18, 1, 0.2, "fail"),
    ],
)
def test_the_float_model_needs_a_score_and_frames(count, clip_length, shift, status):
    scorer, reference = scene(count, clip_length)
    record = scorer.accuracy(
        FLOAT, replace(reference, corners=reference.corners + shift), "host", ""
    )
    assert gate_float(record, Limits()).status == status


def test_without_labels_the_float_model_is_the_truth_and_the_verdict_says_so():
    scorer, reference = scene(labelled=False)
    verdict = gate_float(scorer.accuracy(FLOAT, reference, "host", ""), Limits())
    assert "min-jaccard" not in [check.gate for check in verdict.checks]
    assert "served as truth" in verdict.caveats[-1]
    assert "max-drop" in judged(scorer, replace(reference, corners=reference.corners + 0.01))[1]


def test_masks_are_scored_by_their_pixels():
    frame = Frame(Sample("a", Path(), (100, 100), "a", corners=PAGE * 100), np.empty(0))
    mask = changed(np.zeros((40, 40), np.float32), np.s_[10:30, 10:20], 0.9)
    assert predict(frame, {"mask": mask}, ()).mask_iou == 0.5
    assert predict(frame, {"mask": mask}, (), stand_in={"mask": mask}).mask_iou == 1


def test_nothing_checked_is_no_pass():
    assert Verdict().status == Status.UNDECIDED


@given(st.sampled_from(list(permutations(NAMES))), st.sampled_from(list(permutations(NAMES))))
def test_the_corner_order_that_is_named_is_the_models(real, stated):
    truth = scene(40)[1].corners
    given_by_model = truth[:, [NAMES.index(name) for name in real]]
    read = given_by_model[:, [stated.index(name) for name in NAMES]]
    verdict = gate_corner_order(truth, read, Selection.of(range(40)), stated, "own")
    assert verdict.status == (Status.PASS if real == stated else Status.FAIL)
    assert real == stated or f"--corner-order {','.join(real)}" in verdict.problems[0].message


def test_labels_by_position_pass_with_turned_documents():
    truth, clips = scene(40)[1].corners, Selection.of(range(40))
    anyhow = np.array([np.roll(quad, index, 0) for index, quad in enumerate(truth)])
    verdict = gate_corner_order(truth, anyhow, clips, NAMES, "position")
    assert verdict.status == Status.PASS
    assert "Orientation was not confirmed" in verdict.caveats[0]
    sideways, mirrored = np.roll(truth, 1, 1), anyhow[:, ::-1]
    assert gate_corner_order(truth, sideways, clips, NAMES, "ignored").status == Status.PASS
    assert gate_corner_order(truth, mirrored, clips, NAMES, "ignored").status == Status.FAIL
    assert gate_corner_order(truth, sideways, clips, NAMES, "anywhere").status == Status.UNDECIDED
