"""The debug log says what import and the label readers decided."""

import logging

from ldrdeploy.data import load_dataset
from ldrdeploy.importer import import_model
from tests.data import writers
from tests.release.project import HEADER, write_model


def test_import_logs_its_rewrites_heads_and_scales(tmp_path, caplog):
    write_model(tmp_path / "model.onnx")
    with caplog.at_level(logging.DEBUG, "ldrdeploy"):
        heads = import_model(tmp_path / "model.onnx").summary.heads
    assert f"Recognised heads: {','.join(heads)}" in caplog.messages
    assert "Scale of class head 1: logits" in caplog.messages
    assert "Corner units: fraction" in caplog.messages
    assert any(line.startswith("fold_into_producer: clip #") for line in caplog.messages)


def test_reading_labels_logs_the_format_and_the_files(tmp_path, caplog):
    writers.image(tmp_path / "a.jpg")
    writers.text(tmp_path / "labels.csv", f"{HEADER}a.jpg,10,10,10,30,40,30,40,10,1\n")
    writers.text(tmp_path / "settings.json", "{}")
    with caplog.at_level(logging.DEBUG, "ldrdeploy"):
        load_dataset(tmp_path)
    assert caplog.messages == [
        "Read labels.csv as CSV: 1 labels",
        "settings.json is in none of the label formats",
        f"Format of {tmp_path}: CSV, with 1 labels",
        f"Looking for the labelled frames under {tmp_path}",
    ]
