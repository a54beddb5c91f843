import json
import os
import platform
import tempfile
from functools import partial
from pathlib import Path

import pytest
from click.testing import CliRunner

from ldrdeploy.cli import main
from ldrdeploy.devices import programs
from ldrdeploy.measure import job, timing
from tests.devices import releases


@pytest.fixture(scope="session")
def tools():
    """Finds what .ci/install-devices has unpacked."""

    def find(name):
        path = Path(os.environ.get("LDRDEPLOY_TEST_TOOLS", "/opt/ldrdeploy-test-tools"), name)
        if not path.exists():
            pytest.skip(f"{name} is missing; .ci/install-devices brings it")
        return path

    return find


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        pytest.skip("the toy releases are for Linux on x86-64")
    programs.runner("x86_64")  # Its folder has to outlive each test's own temporary folder.
    return partial(releases.write_release, tmp_path_factory.mktemp("releases"))


@pytest.fixture(scope="session")
def frames(tmp_path_factory):
    return releases.write_frames(tmp_path_factory.mktemp("frames"))


@pytest.fixture(autouse=True)
def hurried(monkeypatch, tmp_path):
    """Short waits and few runs, in a folder and under a lock of the test's own."""
    for name in ("WARM_SECONDS", "SAMPLE_SECONDS", "WARM_RUNS", "BURST_RUNS", "SAMPLE_RUNS"):
        monkeypatch.setattr(timing, name, 0)
    monkeypatch.setattr(timing, "SAMPLE_TURNS", 2)
    monkeypatch.setattr(timing, "PROCESSES", 2)
    monkeypatch.setattr(timing, "PACED_PROCESSES", 1)
    monkeypatch.setattr(timing, "PACED_FRAMES", 4)
    monkeypatch.setattr(job, "RETRY_SECONDS", 0)
    monkeypatch.setattr(timing, "COOLING_SECONDS", 0.01)
    monkeypatch.setattr("ldrdeploy.devices.contract.Device.burst_seconds", 0.002)
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setenv("LDRDEPLOY_LOCKS", str(tmp_path / "tmp"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run():
    """Runs the command line, and checks its exit status."""

    def invoke(*words, status=0):
        result = CliRunner().invoke(main, [str(word) for word in words])
        assert "Traceback" not in result.output, result.output
        assert result.exit_code == status, result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    return invoke


@pytest.fixture
def on_path(monkeypatch, tmp_path):
    """Puts a script on the PATH."""
    (tmp_path / "bin").mkdir()
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")

    def write(name, script, interpreter="/bin/sh"):
        (tmp_path / "bin" / name).write_text(f"#!{interpreter}\n{script}\n")
        (tmp_path / "bin" / name).chmod(0o755)
        return tmp_path / "bin" / name

    return write
