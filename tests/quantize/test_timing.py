"""A release times each artifact against its float build, and says when INT8 is no faster."""

import pytest

from ldrdeploy import Release
from ldrdeploy.pipeline import speedup
from tests.release.project import copy_project, run_json

RELEASE = "release model.onnx --data labels.csv --calibration calibration --out timed"


@pytest.fixture(autouse=True)
def project(tmp_path_factory, tmp_path, monkeypatch):
    monkeypatch.chdir(copy_project(tmp_path_factory, tmp_path))


def with_times(monkeypatch, *times):
    """Builds and runners are real, but the clock is a stand-in. Returns the runners timed."""
    timed = []
    monkeypatch.setattr(
        speedup, "_fastest", lambda runners, _: timed.extend(runners) or list(times)
    )
    return timed


def slow_notes(manifest):
    return [note for note in manifest["notes"] if "no faster" in note]


def test_every_artifact_that_this_host_runs_is_timed_against_float():
    manifest = Release.open("release").manifest
    on_host = {str(record.subject) for record in manifest.accuracy if record.provenance == "host"}
    for target, variants in manifest.targets.items():
        for name, variant in variants.items():
            expected = f"{target}/{name}" in on_host and variant.constraints.weights != "float"
            assert bool(variant.float_time) == expected and variant.raised_time is None


@pytest.mark.parametrize(("own", "said"), [(1.0, False), (1.96, True), (3.0, True)])
def test_a_release_says_when_int8_is_no_faster(monkeypatch, own, said):
    with_times(monkeypatch, own, 2.0)
    manifest = run_json(f"{RELEASE} --target openvino")
    assert manifest["targets"]["openvino"]["int8"]["float_time"] == own / 2
    start = f"openvino/int8 is no faster than float on this host: it takes {own / 2:.2f} times"
    assert [note[: len(start)] for note in slow_notes(manifest)] == [start] * said


def test_a_float_release_is_not_told_that_it_is_no_faster_than_float(monkeypatch):
    with_times(monkeypatch, 2.0, 2.0, 1.0)
    manifest = run_json(f"{RELEASE} --target openvino --precision float")
    variant = manifest["targets"]["openvino"]["int8"]
    assert (variant["float_time"], variant["raised_time"], slow_notes(manifest)) == (1, 2, [])


def test_android_and_linux_share_one_float_library_with_this_host_s_kernels(monkeypatch):
    timed = with_times(monkeypatch, 1.0, 4.0)
    targets = run_json(f"{RELEASE} --target linux --target android")["targets"]
    if not timed:
        pytest.skip("This host only simulates the libraries.")
    shipped, in_float = timed
    assert [targets[name]["int8"]["float_time"] for name in ("linux", "android")] == [0.25, 0.25]
    assert in_float.instruction_set == shipped.instruction_set
    assert "model_float_only" in in_float.library and "ldrnet_float_only" not in shipped.library
