"""Wrong model flags, on the trained sample."""

import pytest

from ldrdeploy.sample import write_sample
from tests.release.project import run_json


@pytest.fixture(scope="module")
def evaluate(tmp_path_factory):
    write_sample(folder := tmp_path_factory.mktemp("sample"), 1, 32)
    line = f"evaluate {folder}/model.onnx --data {folder}/labels.csv"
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
