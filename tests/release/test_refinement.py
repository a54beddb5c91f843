"""The gate scores refinement as it ships, and keeps it apart from INT8's drop."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import ldrdeploy
from ldrdeploy.core.subject import Subject
from ldrdeploy.sample import scene, write_sample
from tests.release.project import HEADER, run, run_json
from tests.release.test_release import problems

RELEASE = "release model.onnx --calibration calibration --target openvino --precision int8"
REFINED = Subject("openvino", "int8", "refined")


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("sample"), 8, 40)
    return folder


@pytest.fixture(autouse=True)
def inside(sample, monkeypatch):
    monkeypatch.chdir(sample)


def test_the_gain_has_a_row_and_the_drop_stays_like_for_like():
    assert "openvino/int8 refined" in run(f"{RELEASE} --out with").stdout
    refined = ldrdeploy.Release.open("with").manifest
    plain = run_json(f"{RELEASE} --no-refine --out without --baseline with")
    assert refined.refinements[REFINED].change.high < 0
    assert refined.accuracy[1].drop.value == plain["accuracy"][1]["drop"]["value"]
    assert (plain["refinements"], plain["packaging"]["refine"]) == ({}, False)
    assert any("baseline refines" in note for note in plain["notes"])
    assert run_json("compile with --no-refine")["packaging"]["refine"] is False


def test_harm_fails_and_names_the_flag():
    """The labels are the unrefined model's own corners, so any move away from them is harm."""
    locator, rows = ldrdeploy.load("model.onnx", refine=False), []
    for path in sorted(Path("frames").iterdir()):
        if (found := locator(path)).present:
            rows.append(",".join([str(path), *map(str, found.corners.flat), "1\n"]))
    Path("own.csv").write_text(HEADER + "".join(rows))
    manifest = run_json(f"{RELEASE} --precision float --data own.csv --out harmed", 1)
    assert problems(manifest) == {(str(REFINED), "refinement")}
    assert "--no-refine" in Path("harmed/FAILED.txt").read_text()
    run(f"{RELEASE} --precision float --data own.csv --no-refine --out harmless")


def test_jitter_is_given_where_the_data_has_clips():
    run(f"{RELEASE} --out with")
    random, rows = np.random.default_rng(0), []
    rgb, corners, _ = scene(np.random.default_rng(5))
    for index in range(30):
        noisy = (rgb + random.normal(0, 5, rgb.shape)).clip(0, 255).astype(np.uint8)
        cv2.imwrite(f"still{index}.png", noisy[..., ::-1])
        rows.append(",".join([f"still{index}.png", *map(str, corners.flat), "1\n"]))
    Path("still.csv").write_text(HEADER + "".join(rows))
    scores = ldrdeploy.evaluate("with", data="still.csv")
    plain, refined = (record.jitter for record in scores.accuracy[1:])
    assert plain > refined > scores.refinements[REFINED].jitter_tracked
    assert ldrdeploy.evaluate("with", data="labels.csv").accuracy[0].jitter is None
