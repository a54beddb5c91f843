"""The iPhone path, with coremltools' real messages and stand-ins for Apple's tools."""

import json
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from ldrdeploy.devices import protocol
from ldrdeploy.devices.ios import xcode
from ldrdeploy.targets.ios import DESCRIPTION

TOOLS = Path(__file__).with_name("apple_tools.py")
IPHONE = ("--device", "ios:0000-BEEF", "--team-id", "ABCDE12345")
GATE = (*IPHONE, "--latency-only", "--max-latency-ms", 1)


@pytest.fixture
def phone(tmp_path, on_path, monkeypatch):
    folder, temporary = tmp_path / "phone", tmp_path / "it's a $(folder)"
    folder.mkdir()
    temporary.mkdir()
    (folder / "fault").write_text("")
    monkeypatch.setenv("PHONE", str(folder))
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    for name in ("xcrun", "xcodebuild"):
        on_path(name, TOOLS.read_text(), f"{sys.executable} -IS")
    return SimpleNamespace(
        app=folder / "app",
        temporary=temporary,
        fail=(folder / "fault").write_text,
        calls=lambda: [json.loads(line) for line in (folder / "calls").read_text().splitlines()],
    )


@pytest.fixture
def quick_copies(monkeypatch):
    """A prediction takes four copies, so these skip the start of a process for each."""
    start, tools = subprocess.run, compile(TOOLS.read_text(), TOOLS, "exec")

    def run(command, **settings):
        if "copy" not in command:
            return start(command, **settings)
        monkeypatch.setattr(sys, "argv", list(map(str, command)))
        exec(tools, {})
        return subprocess.CompletedProcess(command, 0)

    monkeypatch.setattr(xcode.subprocess, "run", run)


@pytest.fixture(scope="module")
def ios(release):
    return release(("ios",))


def test_each_compute_unit_is_scored_and_timed(phone, quick_copies, run, ios, frames, monkeypatch):
    monkeypatch.setenv("APP_STORE_CONNECT_KEY_PATH", "/keys/my key.p8")
    monkeypatch.setattr("ldrdeploy.measure.timing.PROCESSES", 1)
    results = run("bench", ios, *IPHONE, "--data", frames, "--mode", "all", "--json")
    (device,) = results["devices"]
    assert device["info"]["soc"] == "Apple A17 Pro"
    assert [(one["variant"], one["placement"]["name"]) for one in device["runs"]] == [
        (variant, units)
        for variant in ("int8", "int8-weights")
        for units in DESCRIPTION.compute_units
    ]
    for one in device["runs"]:
        assert one["accuracy"]["drift_mean"] < 1e-4
        expected = 0.25 if one["placement"]["name"] == "ALL" else 0.5
        assert [timing["summary"]["p50_ms"] for timing in one["timings"]] == [expected]
    assert [one["gated"] for one in device["runs"]] == [True] + [False] * 7
    assert "int8 on ALL is 2.00 times as fast" in run("compare", "results")
    assert "a twin of the package" in " ".join(results["verdict"]["caveats"])
    (build,) = (call for call in phone.calls() if "-workspace" in call)
    assert {"DEVELOPMENT_TEAM=ABCDE12345", "-allowProvisioningUpdates", "/keys/my key.p8"} <= set(
        build
    )
    assert any("details" in call for call in phone.calls())
    assert not phone.app.exists()
    assert not [path for path in phone.temporary.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("fault", "cause"), [("nan", "returns NaN"), ("0.5", "outputs are constant")]
)
def test_one_broken_compute_unit_fails_the_gate(fault, cause, phone, quick_copies, run, ios):
    phone.fail(fault)
    checks = run(
        "gate", ios, *(["--baseline", ios] if fault == "nan" else []), *GATE, "--json", status=1
    )["verdict"]["checks"]
    (failed,) = (check for check in checks if check["status"] != "pass")
    assert failed["subject"] == "ios/int8 on ios:0000-BEEF (CPU_AND_GPU)"
    assert cause in failed["message"]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("unpaired", "it is unauthorised"),
        ("unplugged", "it is offline"),
        ("junk", "devicectl's list of devices was cut off or junk"),
        ("unsigned", "xcodebuild failed: error: No signing certificate found"),
        ("hung", "devicectl failed: ERROR: No such file. The runner app hung"),
    ],
)
def test_faults_are_named(fault, cause, phone, run, ios, monkeypatch):
    monkeypatch.setattr(protocol, "PATIENCE_SECONDS", 0)
    monkeypatch.setattr("ldrdeploy.measure.job.ATTEMPTS", 1)
    phone.fail(fault)
    assert f"ios:0000-BEEF: {cause}" in run("gate", ios, *GATE, status=3)


def test_frames_left_by_a_lost_connection_go_with_the_next_job(phone, run, ios, monkeypatch):
    monkeypatch.setattr(protocol, "PATIENCE_SECONDS", 0)
    phone.fail("about to be unplugged")
    assert "keeps the frames that it was sent" in run("gate", ios, *GATE, status=3)
    assert list(phone.app.rglob("*.bin"))
    phone.fail("unsigned")
    run("gate", ios, *GATE, status=3)
    assert not phone.app.exists()


def test_a_team_is_needed(phone, run, ios):
    assert "needs --team-id" in run("bench", ios, "--device", "ios:0000-BEEF", status=2)


CORE_ML = """
import numpy
ComputeUnit = {name: name for name in ("ALL", "CPU_AND_NE", "CPU_AND_GPU", "CPU_ONLY")}
class models:
    class MLModel:
        def __init__(self, package, compute_units):
            assert package.endswith(".mlpackage")
            self.last_predict_duration_in_nano_seconds = 1000 * len(compute_units)
        def predict(self, inputs):
            print("Core ML writes to standard output")
            corners = numpy.asarray(inputs["image"]).reshape(1, -1)[:, :8] / 255
            return {"corners": corners, "scores": numpy.float16([[0, 1]])}
"""


def test_a_mac_runs_core_ml_itself(run, ios, frames, tmp_path, monkeypatch):
    (tmp_path / "coremltools.py").write_text(CORE_ML)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setattr("ldrdeploy.devices.local.sys", SimpleNamespace(platform="darwin"))
    one_choice = replace(DESCRIPTION, compute_units=("CPU_AND_NE",))
    monkeypatch.setattr("ldrdeploy.targets.ios.DESCRIPTION", one_choice)
    monkeypatch.setattr("ldrdeploy.measure.timing.PROCESSES", 1)
    runs = run("bench", ios, "--data", frames, "--json")["devices"][0]["runs"]
    assert {one["variant"] for one in runs} == {"int8", "int8-weights"}
    for one in runs:
        assert (one["engine"], one["timings"][0]["summary"]["p50_ms"]) == ("Core ML", 0.01)
        assert one["accuracy"]["drift_mean"] < 1e-4
