"""What a release says about its verdict, and what it refuses to leave unchecked."""

import csv
import os
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest

import ldrdeploy
from ldrdeploy.core.cache import Cache
from ldrdeploy.core.subject import Subject
from ldrdeploy.devices import shell
from ldrdeploy.measure.accuracy import host_identity
from tests.release.project import contents, run, run_json, write_model
from tests.release.test_release import QUICK, RELEASE, problems


def rows(path):
    with Path(path).open(encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def test_a_regression_shows_its_frames_and_the_baselines_row(project):
    write_model(project / "model.onnx", seed=1)
    printed = run(f"{QUICK} --baseline release --out worse --csv frames.csv", 1).stdout
    manifest = ldrdeploy.Release.open("worse").manifest
    failed, refined = [one for one in manifest.verdict.problems if one.gate == "max-regression"]
    assert (failed.subject, refined.subject) == ("openvino/int8", "openvino/int8 refined")
    scores = {(row["subject"], row["frame"]): float(row["jaccard"]) for row in rows("frames.csv")}
    lost = {
        frame: scores["baseline of openvino/int8", frame] - score
        for (subject, frame), score in scores.items()
        if subject == "openvino/int8"
    }
    assert [one.name for one in failed.frames] == sorted(lost, key=lost.get, reverse=True)[:6]
    assert failed.measured.value == pytest.approx(np.mean(list(lost.values())))
    baseline_score = f"{manifest.regressions[Subject('openvino', 'int8')].baseline_jaccard:.4f}"
    for text in (printed, *(Path("worse", n).read_text() for n in ("report.html", "summary.md"))):
        assert failed.frames[0].name in text and baseline_score in text
    cases = ElementTree.parse("worse/junit.xml").iter("testcase")
    assert "max-regression" in [one.get("name") for one in cases if one.find("failure") is not None]

    run("compare worse --html page.html --photos-from labels.csv")
    page = Path("page.html").read_text()
    assert "openvino/int8, max-regression" in page and page.count("data:image/jpeg") >= 6
    assert "FAILED its own gates" in run(f"{QUICK} --baseline worse --out next", 2).stderr


def test_a_target_that_the_baseline_lacks_is_held_to_its_float_model(project):
    run(f"{QUICK} --out earlier")
    manifest = run_json(f"{RELEASE} --target openvino --target linux --baseline earlier --out now")
    assert set(manifest["regressions"]) == {
        *("openvino/int8", "openvino/int8 refined"),
        *("linux/int8", "linux/int8 camera", "linux/int8 refined"),
    }


def test_evaluate_writes_every_frames_figures(project):
    scores = run_json("evaluate release --data labels.csv --target openvino --csv frames.csv")
    table = [row for row in rows("frames.csv") if row["subject"] == "openvino/int8"]
    assert len(table) == 40
    drop = np.mean([float(row["drop"]) for row in table])
    assert drop == pytest.approx(scores["accuracy"][1]["drop"]["value"])


def test_a_releases_own_timing_satisfies_no_requirement(project):
    assert "local, require" in run("gate --results release --require local", 3).stdout


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--no-labels --min-jaccard 0.7", "--min-jaccard needs labels"),
        ("--no-labels --baseline release --max-regression 0", "--max-regression needs labels"),
        ("--no-labels --max-corner-error 1%", "--max-corner-error needs labels"),
        ("--max-drop 5", "write 5% or 0.05"),
        ("--min-jaccard 90", "write 90% or 0.9"),
        ("--csv labels.csv", "is an input"),
        ("--out new --csv new/frames.csv", "would be in the release"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(project, flags, cause):
    before = contents(project)
    assert cause in run(f"{RELEASE} {flags}", 2).stderr
    assert contents(project) == before


def test_python_and_the_configuration_leave_no_limit_unchecked_either(project):
    with pytest.raises(ldrdeploy.InputError, match="needs labels"):
        limits = ldrdeploy.Limits(min_jaccard=1)
        ldrdeploy.release("model.onnx", data="labels.csv", no_labels=True, limits=limits)
    Path("ldrdeploy.toml").write_text("min-jaccard = 0.9\n")
    assert "needs labels" in run(f"{QUICK} --no-labels", 2).stderr


def test_an_optional_limit_holds_every_artifact(project):
    manifest = run_json(f"{QUICK} --jaccard-threshold 1 --min-success-rate 50% --out strict", 1)
    assert ("openvino/int8", "min-success-rate") in problems(manifest)


@pytest.mark.parametrize("flag", ["--rgb", "--normalize unit", "--resize bilinear"])
def test_a_flag_at_its_default_cannot_change_a_release(project, flag):
    made_with = "--bgr --normalize symmetric --resize area"
    run(f"calibrate model.onnx {made_with} --calibration calibration --target openvino")
    assert flag.split()[0] in run(f"evaluate calibrated --data labels.csv {flag}", 2).stderr
    run(f"evaluate calibrated --data labels.csv {made_with}")
    again = run_json("calibrate calibrated --calibration calibration --target openvino --out again")
    assert again["resize"] == "area"


def test_calibration_frames_saved_again_gate_in_no_command(project):
    for path in sorted(Path("calibration").iterdir())[:5]:
        cv2.imwrite(f"frames/{path.stem}-again.jpg", cv2.imread(str(path)))
    scores = run_json("evaluate release --data frames --no-labels --target openvino")
    assert scores["frames"] == 40
    assert "5 frames were left out" in scores["notes"][0]


def test_without_labels_the_camera_row_loses_nothing_to_yuv(project):
    line = f"{RELEASE} --target linux --no-labels --precision float --max-drop 1e-5 --out exact"
    drops = {one["subject"]: one["drop"]["value"] for one in run_json(line)["accuracy"]}
    assert drops["linux/int8 camera"] < 1e-5


def test_a_build_whose_draft_is_removed_leaves_a_whole_entry_in_the_cache(tmp_path):
    """An interrupted release removes its draft while other threads may still be compiling."""
    (draft := tmp_path / "draft").mkdir()

    def build(folder):
        (folder / "first").write_text("1")
        draft.rmdir()
        (folder / "second").write_text("2")

    with pytest.raises(FileNotFoundError):
        Cache().fill(("interrupted",), draft / "ios", build)
    assert Cache().get(("interrupted",)) == {"first": b"1", "second": b"2"}


def test_scores_are_cached_for_one_model_of_cpu(monkeypatch):
    before, read_info = host_identity(), shell.probe.read_info
    other = {"soc": "Another CPU"}
    monkeypatch.setattr(shell.probe, "read_info", lambda s: read_info(s).model_copy(update=other))
    assert host_identity() != before


def test_the_real_sample_passes_for_every_target(tmp_path):
    """The README's first command, with nothing made smaller and nothing cached."""
    command = [sys.executable, "-m", "ldrdeploy", "release", "--sample"]
    environment = os.environ | {"LDRDEPLOY_CACHE": str(tmp_path / "cache")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    manifest = ldrdeploy.Release.open(tmp_path / "release").manifest
    assert set(manifest.targets) == {"ios", "android", "openvino", "linux"}
    assert (manifest.accuracy[0].frames, manifest.accuracy[0].documents) == (400, 380)
    assert ldrdeploy.verify(tmp_path / "release").status == "pass"
