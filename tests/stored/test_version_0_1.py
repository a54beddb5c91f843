"""What version 0.1.0 stored still opens whole.

The archive holds a `release` of the miniature project for `openvino`, and the `results` of gating
it on `local` against itself. Version 0.1.0 wrote both.
"""

import json
import shutil
from pathlib import Path

import pytest

import ldrdeploy
from ldrdeploy.gates.release import standing
from ldrdeploy.records.results import read_results
from tests.release.project import run, run_json, write_project


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(write_project(tmp_path))
    shutil.unpack_archive(Path(__file__).with_name("version-0.1.0.tar.xz"), filter="data")


def is_within(stored, read):
    """Whether every value of `stored` is in `read`, which may have further fields."""
    if isinstance(stored, dict):
        return all(key in read and is_within(value, read[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(read) and all(map(is_within, stored, read))
    return stored == read


def test_no_stored_value_is_lost():
    records = {
        "release/manifest.json": ldrdeploy.Release.open("release").manifest,
        "release/results.json": read_results(Path("release")),
        "results/results.json": read_results(Path("results")),
    }
    for name, record in records.items():
        assert is_within(json.loads(Path(name).read_text()), record.model_dump(mode="json")), name


def test_every_command_takes_the_release():
    assert "did not look for repeats" in run("verify release").stdout
    assert run_json("evaluate release --data labels.csv")["jaccard"] == pytest.approx(1, abs=1e-4)
    assert "never gate" in run("evaluate release --data calibration --no-labels", 2).stderr
    assert json.loads(run("locate release frames/00-photo.png").stdout)["present"]
    assert run_json("compile release")["format"] == 2
    run("compare release results --html page.html --photos-from labels.csv")
    flags = "--data labels.csv --calibration calibration --target openvino --baseline release"
    manifest = run_json(f"release model.onnx {flags} --max-size-growth 900% --out release")
    assert manifest["regressions"]["openvino/int8"]["value"] == pytest.approx(0, abs=1e-3)


def test_results_are_not_passed_on_figures_that_counted_empty_frames():
    printed = run("gate --results results", 3).stdout
    assert "did not record whether the release had passed" in printed
    assert "counted empty frames" in printed


def test_a_pass_that_the_stored_figures_put_in_doubt_no_longer_stands():
    manifest = ldrdeploy.Release.open("release").manifest
    reference, *artifacts = manifest.accuracy
    row = {"drop": {"value": 0}, "drift_mean": 0, "drift_p99": 0, "missed": 0, "false": 0}
    classes = [
        row | {"name": "1", "frames": 40, "jaccard": 0},
        row | {"name": "no document", "frames": 200, "jaccard": 1},
    ]
    blind = type(reference).model_validate(reference.model_dump() | {"classes": classes})
    assert standing(manifest).status == "pass"
    for change, cause in (
        ({"accuracy": (blind, *artifacts)}, "scores 0.0000"),
        ({"resize": "area"}, "resizes bilinearly"),
    ):
        (check,) = standing(manifest.model_copy(update=change)).problems
        assert check.status == "undecided" and cause in check.message
