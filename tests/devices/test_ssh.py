"""A real ssh and a real sshd on loopback, with keys and settings of their own."""

import getpass
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from ldrdeploy.devices.protocol import RunnerSession
from tests.devices.waiting import wait_until


@pytest.fixture(scope="module")
def sshd(tools, tmp_path_factory):
    program, folder = tools("sshd/usr/sbin/sshd"), tmp_path_factory.mktemp("sshd")
    for key in ("host", "user", "other"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (folder / "a home").mkdir()
    (folder / "a home/.bashrc").write_text("echo Welcome to the board\n")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nAuthenticationMethods publickey\nPermitUserRC no\n"
        f'DisableForwarding yes\nSetEnv "HOME={folder}/a home" LDRDEPLOY_LOCKS={folder}\n'
    )
    log = folder / "log"
    with subprocess.Popen([program, "-D", "-f", folder / "sshd_config", "-E", log]) as server:
        try:
            wait_until(lambda: log.exists() and log.read_text())
            assert "listening on 127.0.0.1" in log.read_text()
            yield SimpleNamespace(folder=folder, port=port, log=log, pid=server.pid)
        finally:
            server.terminate()


@pytest.fixture
def board(sshd, tmp_path):
    def flags(host_key="host", identity="user", device="ssh:board"):
        known = f"[127.0.0.1]:{sshd.port} {(sshd.folder / f'{host_key}.pub').read_text()}"
        (tmp_path / "known_hosts").write_text(known)
        (tmp_path / "config").write_text(
            f"IdentityFile {sshd.folder / identity}\nIdentitiesOnly yes\nIdentityAgent none\n"
            f"UserKnownHostsFile {tmp_path}/known_hosts\nGlobalKnownHostsFile none\n"
            f"KexAlgorithms curve25519-sha256\nHost board\nHostName 127.0.0.1\nPort {sshd.port}\n"
        )
        return ("--device", device, "--ssh-config", tmp_path / "config")

    return flags


def test_both_artifacts_run_over_one_connection(sshd, board, run, release, frames):
    logins = sshd.log.read_text().count("Accepted")
    words = (
        release(("linux", "openvino")),
        *board(),
        "--ssh-python",
        sys.executable,
        "--data",
        frames,
    )
    runs = run("bench", *words, "--mode", "paced", "--json")["devices"][0]["runs"]
    assert [one["engine"] for one in runs if one["gated"]] == ["TVM kernels", "OpenVINO"]
    assert all(
        one["timings"] and one["accuracy"]["drift_mean"] < 0.1 for one in runs if one["gated"]
    )
    assert sshd.log.read_text().count("Accepted") == logins + 1
    stored = (sshd.folder / "a home/.cache/ldrdeploy/device").iterdir()
    assert {path.suffix for path in stored} == {"", ".bin", ".py", ".so", ".xml"}


def test_a_user_and_a_port_can_be_named(sshd, board, run, release):
    flags = board(device=f"ssh:{getpass.getuser()}@127.0.0.1:{sshd.port}")
    assert "max-slowdown" in run(
        "gate", release(work=80000), "--baseline", release(), *flags, "--latency-only", status=1
    )


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"host_key": "other"}, "Host key verification failed"),
        ({"identity": "other"}, "Permission denied"),
    ],
)
def test_a_refusal_is_not_tried_again(wrong, cause, board, run, release):
    (device,) = run("bench", release(), *board(**wrong), "--json", status=3)["devices"]
    assert device["fault"].startswith("ssh:board: ")
    assert cause in device["fault"]
    assert device["notes"] == []


def test_a_host_without_openvino_still_runs_the_library(board, run, release, on_path):
    bare = on_path("bare", f'exec {sys.executable} -S "$@"')
    results = run(
        "bench", release(("linux", "openvino")), *board(), "--ssh-python", bare, "--json", status=3
    )
    runs = results["devices"][0]["runs"]
    assert runs[0]["timings"]
    assert "--ssh-python" in runs[-1]["fault"]


def test_a_lost_connection_is_made_again(sshd, board, run, release, monkeypatch):
    time, cut = RunnerSession.time, []

    def cut_once(self, *arguments):
        if not cut:
            cut.extend(Path(f"/proc/{sshd.pid}/task/{sshd.pid}/children").read_text().split())
            for session in cut:
                os.kill(int(session), signal.SIGTERM)
        return time(self, *arguments)

    monkeypatch.setattr(RunnerSession, "time", cut_once)
    assert "tried again, since the connection was lost" in run("bench", release(), *board())
