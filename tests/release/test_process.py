"""The tool as a process of its own."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.release.project import artifacts, contents, copy_project

ROOT = Path(__file__).parents[2]
RELEASE = ["release", "model.onnx", "--data", "labels.csv", "--calibration", "calibration"]

# Python imports this in every process, the tool's children too. It stops each attempt to reach
# another host before anything is sent, and leaves a note of it.
GUARD = """
import os, sys

def guard(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto", "urllib.Request"):
        with open(os.environ["ATTEMPTS"], "a") as notes:
            print(event, arguments, file=notes)
        raise OSError("no network here")

sys.addaudithook(guard)
"""


def python(*arguments, **keywords):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, **keywords)


def test_help_imports_nothing_heavy():
    imported = python("-X", "importtime", "-m", "ldrdeploy", "--help").stderr
    assert "ldrdeploy.cli.group" in imported
    assert not {"numpy", "pydantic", "rich"} & set(imported.split())


@pytest.fixture(scope="module")
def afresh(tmp_path_factory):
    """The project, released again by another process with no cache, a new home and the guard."""
    project = copy_project(tmp_path_factory, tmp_path_factory.mktemp("afresh"))
    for name in ("home", "guard"):
        (project / name).mkdir()
    (project / "guard/sitecustomize.py").write_text(GUARD)
    attempts = project / "attempts.txt"
    # CI=true silences Intel's telemetry, and importing ldrdeploy has set its switches here.
    # What picks BLAS kernels is passed on, since other kernels calibrate like another machine.
    kept = {name: os.environ[name] for name in os.environ if re.match("PATH$|OPENBLAS_", name)}
    own = {
        "HOME": project / "home",
        "PYTHONPATH": f"{project / 'guard'}:{ROOT}",
        "ATTEMPTS": attempts,
    }
    environment = kept | own
    python("-c", "import socket; socket.getaddrinfo('localhost', 1)", env=environment)
    assert "localhost" in attempts.read_text()
    attempts.unlink()
    words = [*RELEASE, "--no-cache", "--out", "some where/else"]
    finished = python("-m", "ldrdeploy", *words, env=environment, cwd=project)
    assert finished.returncode == 0, finished.stderr
    return project


def test_nothing_sends_telemetry(afresh):
    assert not (afresh / "attempts.txt").exists()
    # OpenVINO and ONNX Runtime keep an identifier in the home folder when they report.
    assert not re.search("intel|onnx", " ".join(contents(afresh / "home")), re.IGNORECASE)


def test_the_same_inputs_give_the_same_bytes(afresh):
    assert artifacts(afresh / "some where/else") == artifacts(afresh / "release")


def test_a_cancelled_job_leaves_the_earlier_release_and_nothing_else(project):
    before = contents(project)
    command = [sys.executable, "-m", "ldrdeploy", *RELEASE, "--no-cache"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as job:
        while not any(project.glob(".release.partial-*/new/graphs/android*")):
            assert job.poll() is None
            time.sleep(0.05)
        job.send_signal(signal.SIGTERM)
        assert "Interrupted" in job.communicate()[1]
    assert job.returncode == 3
    assert contents(project) == before
