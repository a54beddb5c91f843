"""`ldrdeploy.toml`, seen through the arguments that reach the pipeline."""

from pathlib import Path

import pytest

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.pipeline import release as pipeline
from tests.release.project import run


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Write the file, run `release`, and return what it asks of the pipeline."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sub").mkdir()
    for name in ("model.onnx", "sub/labels.csv"):
        (tmp_path / name).touch()
    asked = {}

    def record(*places, **flags):
        asked.update(flags, places=places)
        raise DeviceError

    monkeypatch.setattr(pipeline, "release", record)
    monkeypatch.setattr(pipeline, "release_sample", record)

    def read(text, words="model.onnx", path="ldrdeploy.toml"):
        Path(path).write_bytes(text.encode())
        run(f"release {words}", 3)
        return asked

    return read


def test_every_kind_of_flag_can_stand_in_the_file(settings):
    found = settings(
        'model = "model.onnx"\nout = "built"\ntarget = ["linux", "iOS"]\nbgr = true\nmin-ios = 17\n'
        "mean = [0.5, 0.4, 0.3]\nstd = 0.5\nsize = [64, 48]\n"
        'corner-order = ["tl", "tr", "br", "bl"]\n'
        "max-drop = 0.01\n[release]\nmax-drop = 0.02\n[gate]\nmax-drop = 0.03",
        words="",
    )
    assert found["places"] == (Path("model.onnx"), Path("built"))
    assert found["targets"] == ("linux", "ios")
    assert (found["limits"].max_drop, found["packaging"].min_ios) == (0.02, 17)
    model = found["model_options"]
    assert (model.bgr, model.mean, model.std) == (True, (0.5, 0.4, 0.3), (0.5,) * 3)
    assert (model.size, model.corner_order) == ((64, 48), ("tl", "tr", "br", "bl"))


def test_the_command_line_wins(settings):
    text = (
        "max-drop = 0.01\nmean = 0.5\nbgr = true\n[limits.adb]\nmax-drop = 0.1\nmax-slowdown = 0.2"
    )
    found = settings(text, "model.onnx --max-drop 0.002 --normalize raw --rgb")
    limits, model = found["limits"].for_device("adb:X"), found["model_options"]
    assert (limits.max_drop, limits.max_slowdown) == (0.002, 0.2)
    assert (model.normalize, model.mean, model.bgr) == ("raw", None, False)


def test_a_devices_limits_go_before_its_kinds(settings):
    limits = settings('[limits.adb]\nmax-drop = 0.1\n[limits."adb:A"]\nmax-drop = 0.2')["limits"]
    assert [limits.for_device(n).max_drop for n in ("adb:A", "adb:B", "local")] == [0.2, 0.1, 0.005]


def test_paths_start_at_the_file(settings):
    found = settings('data = "labels.csv"', "model.onnx --config sub/a.toml", "sub/a.toml")
    assert found["data"] == Path("sub/labels.csv")


def test_the_file_as_windows_saves_it(settings):
    found = settings("\ufeffMax_Drop = \"0.01\"\r\n\r\ndata = 'sub\\labels.csv'\r\n")
    assert (found["limits"].max_drop, found["data"]) == (0.01, Path("sub/labels.csv"))


def test_the_sample_ignores_the_users_file(settings):
    found = settings('data = "sub/labels.csv"\nbgr = true', "--sample")
    assert (found["data"], found["model_options"].bgr) == (None, False)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("max-dorp = 0.1", "did you mean 'max-drop'"),
        ("max-drop = 0,1", "line 1"),
        ("max-drop = 5", "max-drop"),
        ("max-drop = 0.1\nmax_drop = 0.2", "set twice"),
        ('target = "windows"', "windows"),
        ("[bench]\nnormalize = 'raw'", "setting of [bench]"),
        ("[limits.pixel]\nmax-drop = 0.1", "kind of device"),
        ("version = 1.10", "in quotes"),
        ("format = 2", "format 2"),
    ],
)
def test_a_mistake_in_the_file_is_named(settings, text, cause):
    Path("ldrdeploy.toml").write_text(text)
    message = run("release model.onnx", 2).stderr
    assert "ldrdeploy.toml" in message and cause in message
