"""A pass has to be earned: nothing that adds no evidence can turn a verdict into one."""

from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from ldrdeploy.core.subject import FLOAT
from ldrdeploy.data import Dataset, Sample
from ldrdeploy.gates.accuracy import (
    gate_artifact,
    gate_float,
    gate_regression,
    undetectable_losses,
)
from ldrdeploy.gates.results import judge
from ldrdeploy.records.devices import Placement
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.results import DeviceResults, Results, Run
from ldrdeploy.scoring.predictions import Predictions
from ldrdeploy.scoring.scorer import Scorer
from tests.devices.test_statistics import STEADY
from tests.devices.timings import release, timing

PAGE = np.array([[0.25, 0.25], [0.25, 0.75], [0.75, 0.75], [0.75, 0.25]])


def frame(name, shift=0.0, found=1, turn=0, empty=False, kind="1", label=1, **of_float):
    """A frame, what an artifact says of it, and as `float_...` what the float model does."""
    truth = None if empty else PAGE * 100
    sample = Sample(name, Path(), (100, 100), name, None, truth, 0 if empty else label, kind)
    exact = of_float.get("float_shift", 0), of_float.get("float_found", int(not empty)), 0
    return replace(sample, picture=name), exact, (shift, found, turn)


def documents(count, name="d", **fields):
    return [frame(f"{name}{index}", **fields) for index in range(count)]


def empties(count, name="e", found=0, **fields):
    return documents(count, name, empty=True, found=found, **fields)


def scored(frames):
    samples, *answers = zip(*frames, strict=True)

    def predictions(rows):
        corners = np.array([np.roll(PAGE, turn, 0) + (shift, 0) for shift, _, turn in rows])  # noqa: RUF005
        classes = np.array([[found] for _, found, _ in rows])
        finite, no_mask = np.ones(len(rows), bool), np.full(len(rows), np.nan)
        return Predictions(corners, classes[:, 0] > 0, classes, finite, no_mask)

    reference, artifact = map(predictions, answers)
    return Scorer(Dataset(samples), reference, (100, 100)), reference, artifact


def records(frames):
    scorer, reference, artifact = scored(frames)
    exact = scorer.accuracy(FLOAT, reference, "host", "")
    return (
        exact,
        scorer.accuracy("it", artifact, "host", ""),
        scorer.regression(reference, artifact),
    )


def verdict(frames, **limits):
    (exact, artifact, regression), limits = records(frames), Limits(**limits)
    judged = gate_float(exact, limits) + gate_artifact(artifact, limits)
    return judged + gate_regression("it", regression, limits)


def problems(frames, **limits):
    return {(one.subject, one.gate): one.status for one in verdict(frames, **limits).problems}


def check(frames, gate, subject="it", **limits):
    checks = verdict(frames, **limits).checks
    return next(one for one in checks if (one.gate, one.subject) == (gate, subject))


def test_empty_frames_do_not_hide_a_blind_model():
    found = problems(documents(40, found=0, float_found=0) + empties(400))
    assert found == {("float", "min-jaccard"): "fail"}


def test_empty_frames_dilute_neither_the_drop_nor_the_regression():
    found = problems(documents(60, shift=0.003) + empties(600))
    assert found == {("it", "max-drop"): "fail", ("it", "max-regression"): "fail"}


def test_neither_empty_frames_nor_copies_count_towards_the_minimum():
    frames = documents(29) * 3 + empties(100)
    assert "add at least 1 more" in check(frames, "frames", "data").message
    assert set(problems(frames)) == {("data", "frames"), ("it", "max-regression")}
    assert problems(documents(30)) == {}


def test_false_finds_are_judged_apart():
    assert "false finds were not tested" in verdict(documents(40)).caveats[0]
    found = problems(documents(40) + empties(20, found=1))
    assert found == {("it", "false-finds"): "fail"}
    found = problems(documents(40) + empties(20, found=1, float_found=1))
    assert found == {("float", "false-finds"): "fail"}


def test_a_class_that_is_proven_over_the_limit_fails():
    frames = documents(400) + documents(12, "r", shift=0.005, kind="receipt")
    assert problems(frames) == {("it", "max-drop"): "fail", ("it", "max-regression"): "fail"}
    failed = check(frames, "max-drop")
    assert "in the class 'receipt'" in failed.message
    assert [one.name[0] for one in failed.frames] == ["r"] * 6
    weak = documents(400) + documents(12, "r", shift=0.2, float_shift=0.2, kind="receipt")
    assert problems(weak) == {("float", "min-jaccard"): "fail"}


@pytest.mark.parametrize(
    ("mistake", "gate"), [({"turn": 2}, "corner-order"), ({"found": 2}, "class")]
)
@pytest.mark.parametrize(
    ("wrong", "right", "status"),
    [(1, 99, "pass"), (1, 98, "undecided"), (6, 24, "undecided"), (15, 15, "fail")],
)
def test_an_excess_of_over_one_percent_never_passes(mistake, gate, wrong, right, status):
    found = check(documents(right) + documents(wrong, "w", **mistake), gate)
    assert found.status == status
    assert {one.name[0] for one in found.frames} == (set() if status == "pass" else {"w"})


def test_the_float_models_classes_are_held_to_the_labels():
    frames = documents(40, label=2)
    assert problems(frames) == {("float", "class"): "fail"}
    assert check(frames, "class", "float").frames[0].remark == "class 1, not 2"


def test_finding_what_the_float_model_misses_is_no_mistake():
    frames = documents(40, label=None) + documents(5, "hard", label=None, float_found=0)
    assert check(frames, "class").status == "pass"


def test_a_pass_states_the_losses_that_its_frames_cannot_exclude():
    (caveat,) = undetectable_losses([records(documents(30) * 2)[1]]).caveats
    assert f"up to {1 - 0.025 ** (1 / 30):.1%}" in caveat and "30 different frames" in caveat


def test_the_figures_against_the_labels():
    shifts = np.linspace(0, 0.02, 99)
    frames = [frame(f"d{n}", shift) for n, shift in enumerate(shifts)] + documents(1, "m", found=0)
    figures = records(frames + empties(9) + empties(1, "f", found=1))[1].figures
    successes = int(((0.5 - shifts) / (0.5 + shifts) >= 0.945).sum())
    exact = stats.binomtest(successes, 100).proportion_ci()
    rate = figures["success_rate"].measured
    assert (rate.value, rate.low, rate.high) == pytest.approx((successes / 100, *exact))
    assert figures["corner_error"].measured.value == pytest.approx(0.01 / 0.5**0.5)
    assert figures["corner_error_p90"].measured.value == pytest.approx(shifts[89] / 0.5**0.5)
    assert figures["miss_rate"].measured.value == pytest.approx(0.01)
    assert figures["false_finds"].measured.value == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("limit", "passing", "failing"),
    [
        ("min_success_rate", 0.3, 0.9),
        ("max_corner_error", 0.2, 0.001),
        ("max_corner_error_p90", 0.2, 0.01),
        ("max_miss_rate", 0.3, 0.01),
        ("max_false_finds", 0.8, 0.1),
        ("max_wrong_classes", 0.6, 0.01),
    ],
)
def test_each_optional_limit_can_pass_and_fail(limit, passing, failing):
    frames = documents(50, shift=0.002) + documents(30, "far", shift=0.05, found=2)
    frames += documents(10, "missed", found=0) + empties(20) + empties(20, "false", found=1)
    gate = limit.replace("_", "-")
    assert check(frames, gate, **{limit: passing}).status == "pass"
    assert check(frames, gate, **{limit: failing}).status == "fail"


def test_a_limit_that_no_frame_can_test_is_undecided():
    assert check(documents(40), "max-false-finds", max_false_finds=0.5).status == "undecided"


def test_undecided_says_about_how_many_more_frames_would_decide():
    def frames(times):
        return documents(30 * times) + documents(10 * times, "far", shift=0.004)

    more = int(check(frames(1), "max-drop").message.split("About ")[1].split()[0])
    assert check(frames(1 + more // 40 + 1), "max-drop").status == "pass"
    assert check(frames((1 + more // 40) // 2), "max-drop").status == "undecided"


def random_frames(seed):
    """Sets near every limit, so that all three verdicts are common."""
    random = np.random.default_rng(seed)
    spread, mistakes = random.choice([0.0002, 0.0015, 0.003]), random.choice([0, 0, 0.02])
    return [
        frame(
            f"d{index}",
            random.exponential(spread),
            found=int(random.random() >= mistakes),
            turn=int(random.random() < mistakes),
            kind=random.choice(["card", "page"]),
        )
        for index in range(random.integers(25, 70))
    ]


@settings(max_examples=60)
@given(st.integers(0, 10**6), st.integers(0, 300), st.lists(st.integers(0, 24), max_size=80))
def test_empty_frames_and_copies_change_no_check_on_the_documents(seed, empty, copied):
    frames = random_frames(seed)
    padded = frames + empties(empty) + [frames[index] for index in copied]
    assert problems(padded) == problems(frames)


def gated(seed):
    """The results of gating two artifacts on one device, against a baseline."""
    runs = []
    for number, variant in enumerate(("int8", "fp16")):
        exact, artifact, regression = records(random_frames(seed + number))
        times = {"timings": [timing(STEADY)], "baseline": timing(STEADY), "outputs": "sound"}
        where = {"target": "android", "placement": Placement(name="big"), "gated": True}
        scores = {"accuracy": artifact, "regression": regression}
        runs.append(Run(variant=variant, precision=variant, **where, **times, **scores))
    return Results(
        created=datetime(2026, 1, 1, tzinfo=UTC),
        command="gate",
        release=release("2"),
        baseline=release("1"),
        limits=Limits(max_latency_ms=5),
        data="frames",
        reference=exact,
        requested=("adb:a", "adb:b"),
        devices=[
            DeviceResults(name=name, planned=[run.title for run in runs], runs=runs).model_copy(
                deep=True
            )
            for name in ("adb:a", "adb:b")
        ],
    )


LOSSES = {
    "a device": lambda results, run: results.devices.pop(),
    "a run": lambda results, run: results.devices[0].runs.remove(run),
    "the float model": lambda results, run: setattr(results, "reference", None),
    "the times": lambda results, run: run.timings.clear(),
    "one kind of mistake": lambda results, run: run.accuracy.mistakes.pop("corner-order"),
    "the release's verdict": lambda results, run: setattr(
        results, "release", results.release.model_copy(update={"status": None})
    ),
    **{
        name: lambda results, run, name=name: setattr(run, name, None)
        for name in ("accuracy", "regression", "baseline", "outputs")
    },
}


@pytest.mark.parametrize("loss", LOSSES)
@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), which=st.integers(0, 1))
def test_results_that_lack_any_measurement_never_pass(loss, seed, which):
    results = gated(seed)
    LOSSES[loss](results, results.devices[0].runs[which])
    assert judge([results]).status != "pass"


@pytest.mark.parametrize("loss", LOSSES)
def test_a_pass_is_undecided_without_any_one_of_its_measurements(loss):
    results = next(one for one in map(gated, range(99)) if judge([one]).status == "pass")
    LOSSES[loss](results, results.devices[0].runs[0])
    assert judge([results]).status == "undecided"
