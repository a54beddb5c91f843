"""An ARM host, such as a Mac.

OpenVINO's real aarch64 wheel runs under QEMU. The other tests use stand-ins for what a Mac reports.
"""

import ctypes
import json
import os
import re
import shutil
import socket
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import yaml

from ldrdeploy.codegen.library import loader
from ldrdeploy.devices import get_device, programs, qemu, worker
from ldrdeploy.graph.storage import load_graph
from ldrdeploy.measure.models import artifacts
from ldrdeploy.records.release import Release
from tests.backends import graphs
from tests.release.project import released_project

ROOT = Path(__file__).parents[2]
MACOS_WORKFLOW = ROOT / ".github/workflows/macos.yml"

RUN_OPENVINO = """
import json, pathlib, sys, numpy
from ldrdeploy.targets.openvino.runtime import Runner
runner = Runner(sys.argv[1] + "/model.xml", sys.argv[1] + "/model.bin")
corners = [runner(frame)["corners"].tolist() for frame in numpy.load("frames.npy")]
pathlib.Path("found.json").write_text(json.dumps([runner.provenance, runner.engine, corners]))
"""


@pytest.fixture
def built(tmp_path_factory):
    return Release.open(released_project(tmp_path_factory.getbasetemp()) / "release")


@pytest.fixture
def arm_python(tools):
    """Runs an arm64 Python that has OpenVINO and this checkout."""
    home = tools("arm64-python/wheels").parent
    if not (emulator := qemu.emulator("aarch64")):
        pytest.skip("QEMU is missing; .ci/install-devices brings it")
    libraries = home / "aarch64-conda-linux-gnu/sysroot"
    command = [emulator, "-cpu", "neoverse-n1", "-L", libraries, home / "bin/python3"]
    environment = os.environ | {"PYTHONPATH": f"{ROOT}:{home / 'wheels'}"}
    return lambda *words, **keywords: subprocess.run(
        [*command, *words], env=environment, capture_output=True, **keywords
    )


def test_openvino_on_arm_simulates_the_ir_and_says_so(arm_python, built):
    graph = load_graph(built.folder / built.manifest.targets["openvino"]["int8"].graph)
    np.save("frames", frames := graphs.frames(graph))
    done = arm_python("-c", RUN_OPENVINO, built.artifact("openvino"), text=True)
    assert done.returncode == 0, done.stderr
    provenance, engine, corners = json.loads(Path("found.json").read_text())
    assert (provenance, engine) == ("simulated", "OpenVINO on ARM, in float")
    expected = np.array([graphs.expected_outputs(graph, frame)["corners"] for frame in frames])
    assert np.abs(corners - expected).max() < 0.05 * np.ptp(expected, axis=0).max()


def test_the_worker_refuses_to_time_the_ir_on_arm(arm_python, built):
    script, files = artifacts(built, ["openvino"])[0].launch("aarch64")
    request = struct.pack("<4I", worker.OPEN, 60, 0, 0) + struct.pack("<4I128s", 0, 0, 0, 1, b"")
    done = arm_python(programs.WORKER, script, "[[32, 32], []]", "", *files, input=request)
    assert (done.returncode, done.stdout) == (1, b"")
    assert b"can only be simulated on aarch64" in done.stderr


@pytest.mark.parametrize(("system", "target"), [("darwin", "ios"), ("linux", "linux")])
def test_an_arm_host_is_no_device_for_openvino(monkeypatch, system, target):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    monkeypatch.setattr("sys.platform", system)
    assert get_device("local").targets == [target]


def test_an_arm_host_does_not_time_openvino(monkeypatch, built, run):
    monkeypatch.setattr("platform.machine", lambda: "arm64")
    words = ["--device", "local", "--target", "openvino"]
    refusal = run("bench", built.folder, *words, status=2)
    assert "the artifacts to measure are: openvino" in refusal


def test_a_mac_clears_its_instruction_cache_for_the_code_that_it_maps(monkeypatch, built):
    calls = []

    class Libc(ctypes.CDLL):
        def mprotect(self, start, size, _):
            calls.append(("mprotect", start.value, size.value))

        def sys_icache_invalidate(self, start, size):
            calls.append(("invalidate", start.value, size.value))

    monkeypatch.setattr(loader, "_LIBC", Libc(None))
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    loader.MappedLibrary(built.artifact("linux") / loader.HOST_MACHINE / "libldrnet.so")
    assert calls == [("mprotect", *calls[0][1:]), ("invalidate", *calls[0][1:])]


def test_a_host_without_adb_says_how_to_get_it(monkeypatch, tmp_path, built, run):
    monkeypatch.setattr("adbutils._utils._get_bin_dir", lambda: str(tmp_path))
    monkeypatch.setattr("adbutils._utils.which", lambda name: None)
    monkeypatch.delenv("ADBUTILS_ADB_PATH", raising=False)
    monkeypatch.setenv("ANDROID_ADB_SERVER_HOST", "127.0.0.1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(deaf.getsockname()[1]))
        measured = run("bench", built.folder, "--device", "adb:R58M", status=3)
        listed = run("devices", "--json")
    assert "adb:R58M: no adb server is running" in measured and "trying again" not in measured
    assert listed["devices"][0]["name"] == "local"
    assert "brew install android-platform-tools" in listed["failures"][0]


def test_the_macos_workflow_runs_every_command_of_the_readme():
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    commands = {line for line in "".join(blocks).splitlines() if line and line[0] != "#"}
    steps = yaml.safe_load(MACOS_WORKFLOW.read_text())["jobs"]["readme"]["steps"]
    assert commands
    assert commands <= {line for step in steps for line in step.get("run", "").splitlines()}


def test_the_macos_workflow_passes_actionlint(tools):
    program = shutil.which("actionlint") or tools("actionlint/bin/actionlint")
    done = subprocess.run([program, MACOS_WORKFLOW], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
