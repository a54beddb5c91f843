"""The tool as a process of its own."""

import os
import signal
import subprocess
import sys
import time

from tests.release.project import contents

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


def test_nothing_sends_telemetry(project):
    (home := project / "home").mkdir()
    (project / "guard").mkdir()
    (project / "guard/sitecustomize.py").write_text(GUARD)
    attempts = project / "attempts.txt"
    # Intel's telemetry is silent under CI=true, so nothing of this environment is passed on.
    environment = {"HOME": home, "PATH": os.environ["PATH"], "ATTEMPTS": attempts}
    environment["PYTHONPATH"] = project / "guard"
    python("-c", "import socket; socket.getaddrinfo('localhost', 1)", env=environment)
    assert "localhost" in attempts.read_text()
    attempts.unlink()

    targets = ["--target", "ios", "--target", "openvino", "--no-cache"]
    finished = python(
        "-c", "import tvm, ldrdeploy.cli as cli; cli.main()", *RELEASE, *targets, env=environment
    )
    assert finished.returncode == 0, finished.stderr
    assert not attempts.exists()
    # OpenVINO and ONNX Runtime keep an identifier here when they report.
    assert not [
        name for name in contents(home) if "intel" in name.lower() or "onnx" in name.lower()
    ]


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
