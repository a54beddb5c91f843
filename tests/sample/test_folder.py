import tomllib

import numpy as np
import pytest

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.data import load_dataset
from ldrdeploy.sample import scene, write_sample


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_configuration_names_frames_that_load_and_do_not_overlap(tmp_path):
    write_sample(tmp_path, 5, 30, "plain")
    settings = tomllib.loads((tmp_path / "ldrdeploy.toml").read_text())
    evaluation = load_dataset(tmp_path / settings["data"])
    calibration = load_dataset(tmp_path / settings["calibration"], labelled=False)

    assert (len(calibration), len(evaluation)) == (5, 30)
    assert not set(calibration.keys()) & set(evaluation.keys())
    assert len({sample.clip for sample in evaluation}) == 30
    assert (tmp_path / "model.onnx").read_bytes() == SAMPLE_MODEL.read_bytes()
    drawn = scene(np.random.default_rng((2, 0)), "plain")
    np.testing.assert_allclose(evaluation[0].corners, drawn.corners, atol=0.01)


def test_writing_again_restores_a_missing_file(tmp_path):
    write_sample(tmp_path, 2, 2)
    before = contents(tmp_path)
    (tmp_path / "labels.csv").unlink()
    write_sample(tmp_path, 2, 2)
    assert contents(tmp_path) == before


def test_a_users_file_stops_everything_from_being_written(tmp_path):
    (tmp_path / "labels.csv").write_text("mine")
    with pytest.raises(InputError, match=r"labels\.csv exists"):
        write_sample(tmp_path, 2, 2)
    assert contents(tmp_path) == {tmp_path / "labels.csv": b"mine"}


def test_a_file_in_place_of_the_folder_is_refused(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="Cannot write the sample"):
        write_sample(tmp_path / "taken", 1, 1)
