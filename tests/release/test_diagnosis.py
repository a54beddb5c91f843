"""Wrong model flags, on the trained sample."""

import cv2
import numpy as np
import onnx
import pytest

import ldrdeploy
from ldrdeploy.gates.release import judge_float
from ldrdeploy.records.accuracy import Diagnosis
from ldrdeploy.sample import write_sample
from tests.importer.building import parse
from tests.release.project import HEADER, run_json


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("sample"), 1, 32)
    return folder


@pytest.fixture
def evaluate(sample):
    line = f"evaluate {sample}/model.onnx --data {sample}/labels.csv"
    return lambda flags="": run_json(f"{line} {flags}")


def test_the_right_flags_get_no_advice(evaluate):
    found = evaluate()
    assert found["frames"] == 32 and found["jaccard"] > 0.85
    assert not any("--normalize" in note or "--corner-order" in note for note in found["notes"])


def test_wrong_normalisation_and_corner_order_are_both_mended(evaluate):
    notes = " ".join(evaluate("--normalize raw --corner-order tl,br,bl,tr")["notes"])
    assert "--normalize unit" in notes and "--corner-order tl,bl,br,tr" in notes


def test_an_upside_down_model_is_named_though_it_scores_the_same(evaluate):
    turned = evaluate("--corner-order br,tr,tl,bl")
    assert turned["jaccard"] == pytest.approx(evaluate()["jaccard"])
    assert "--corner-order tl,bl,br,tr" in " ".join(turned["notes"])


@pytest.mark.parametrize(
    ("units", "normalize", "advice"),
    [
        ("symmetric", "unit", "with --corner-units fraction."),
        ("pixels", "raw", "with --normalize unit --corner-units fraction."),
    ],
)
def test_wrong_corner_units_are_mended(sample, units, normalize, advice):
    options = ldrdeploy.ModelOptions(normalize=normalize, corner_units=units)
    found = ldrdeploy.evaluate(
        sample / "model.onnx", data=sample / "labels.csv", model_options=options
    )
    assert advice in " ".join(found.notes)


@pytest.mark.parametrize(
    ("flags", "advice"),
    [
        ("--heads skip:2,mask:1", "with --heads skip:1,mask:1,skip:1."),
        ("--heads mask:1,skip:2 --normalize raw", "unit --heads skip:1,mask:1,skip:1."),
    ],
)
def test_the_channel_that_holds_the_document_is_named(tmp_path, flags, advice):
    """The model's three classes are bands of brightness, of which the paper's is the second."""
    rows, random = [], np.random.default_rng(0)
    for index in range(12):
        (left, top), (right, bottom) = random.integers(2, 10, 2), random.integers(20, 30, 2)
        image = np.full((32, 32, 3), 20, np.uint8)
        image[top:bottom, left:right] = 128
        cv2.imwrite(str(tmp_path / f"{index}-photo.png"), image)
        corners = left, top, left, bottom, right, bottom, right, top
        rows.append(f"{index}-photo.png,{','.join(map(str, corners))},1\n")
    (tmp_path / "labels.csv").write_text(HEADER + "".join(rows))
    levels = np.array([0.1, 0.5, 0.9])
    weight = 200 * levels[:, None, None, None] * np.full((3, 1, 1), 1 / 3)
    layer = {"weight": weight, "bias": -100 * levels**2}
    source = parse("y = Conv(image, weight, bias)", shape=(1, 3, 32, 32), **layer)
    onnx.save(source, tmp_path / "model.onnx")
    found = run_json(f"evaluate {tmp_path}/model.onnx --data {tmp_path}/labels.csv {flags}")
    assert advice in " ".join(found["notes"])


def test_a_model_that_is_plainly_fed_wrongly_does_not_pass_above_its_floor(sample):
    found = ldrdeploy.evaluate(
        sample / "model.onnx",
        data=sample / "labels.csv",
        model_options=ldrdeploy.ModelOptions(normalize="raw"),
    )
    assert "with --normalize unit." in found.notes[0]
    for gain, status in ((0.2, "undecided"), (0.02, None)):
        diagnosis = Diagnosis(advice="Other flags score better.", gain=gain)
        verdict = judge_float(found.accuracy[0], diagnosis, ldrdeploy.Limits(min_jaccard=0.1))
        assert {one.gate: one.status for one in verdict.checks}.get("preprocessing") == status
