"""A real adb server and adbd, with the arm64 runner under QEMU. Android's services are scripts."""

import ctypes
import os
import socket
import socketserver
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import adbutils
import pytest

from ldrdeploy.devices import get_device, remote
from ldrdeploy.devices.adb import Server
from ldrdeploy.devices.contract import Access
from ldrdeploy.devices.protocol import RunnerSession
from ldrdeploy.measure import job
from tests.devices.waiting import wait_until

HERE = Path(__file__).parent
SERVER, SERIAL = "127.0.0.1:15037", "127.0.0.1:15555"
NAME = f"adb:{SERIAL}"
PHONE = ("--device", NAME, "--adb-server", SERVER)
SERVICES = {
    "getprop": "cat /opt/rig/properties",
    "dumpsys": "echo 'Thermal Status: 0'; echo '  level: 90'",
    "cmd": 'echo "$3" >>/opt/rig/fixed',
}
PROPERTIES = "[ro.product.cpu.abi]: [arm64-v8a]\n[ro.soc.model]: [QEMU]\n"


@pytest.fixture(scope="module")
def rig(tools, tmp_path_factory):
    unpacked, folder = tools("adbd"), tmp_path_factory.mktemp("adb")
    trial = ["unshare", "-Urnm", "mount", "-t", "binfmt_misc", "none", folder]
    if os.geteuid() or subprocess.run(trial, capture_output=True).returncode:
        pytest.skip("confining adbd takes root, user namespaces and Linux 6.7")
    (folder / "bin").mkdir()
    for name, script in SERVICES.items():
        (folder / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
        (folder / "bin" / name).chmod(0o755)
    shim = ["gcc", "-shared", "-fPIC", HERE / "loopback_only.c", "-o", folder / "loopback_only.so"]
    subprocess.run(shim, check=True)
    command = ["bash", HERE / "confined_adbd.sh", folder, unpacked, adbutils.adb_path()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as script:
        yield SimpleNamespace(folder=folder, server=int(script.stdout.readline()))


@contextmanager
def in_network_of(pid):
    """Moves this thread, and those that it starts."""

    def enter(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    with Path("/proc/thread-self/ns/net").open() as ours, Path(f"/proc/{pid}/ns/net").open() as its:
        enter(its)
        try:
            yield
        finally:
            enter(ours)


@pytest.fixture
def phone(rig):
    (rig.folder / "properties").write_text(PROPERTIES)
    (rig.folder / "fixed").write_text("")
    storage = Path(f"/proc/{rig.server}/root{rig.folder}/root/data/local/tmp")
    with in_network_of(rig.server):
        server = Server(Access(SERVER))

        def plug_in():
            server.connect(SERIAL)
            wait_until(lambda: [one.state for one in server.list()] == ["device"])

        plug_in()
        get_device(NAME, Access(SERVER)).run("rm -rf /data/local/tmp/*")
        yield SimpleNamespace(
            plug_in=plug_in,
            unplug=lambda: server.disconnect(SERIAL),
            fixed=lambda: (rig.folder / "fixed").read_text().split(),
            files=lambda: {
                path: path.stat().st_ino for path in storage.rglob("*") if path.is_file()
            },
            storage=storage,
            properties=rig.folder / "properties",
        )
    assert "zombie" not in Path(f"/proc/{rig.server}/status").read_text(), (
        "the server was restarted"
    )


@pytest.fixture
def android(release):
    return release(("android",), work=2000)


def test_a_gate_runs_and_leaves_only_the_runner_and_the_library(phone, run, android, frames):
    results = run(
        "gate",
        android,
        "--baseline",
        android,
        *PHONE,
        "--data",
        frames,
        "--max-slowdown",
        "300%",
        "--json",
    )
    (device,) = results["devices"]
    assert (device["info"]["abi"], device["info"]["fixed_performance"]) == ("aarch64", True)
    assert device["condition"] | {"celsius": None} == {
        "thermal": "none",
        "battery": 90,
        "celsius": None,
    }
    assert device["runs"][0]["accuracy"]["drift_mean"] < 1e-4
    assert phone.fixed() == ["true", "false"]
    contents = [path.read_bytes() for path in phone.files()]
    assert len(contents) == 2
    assert (android / "android/arm64-v8a/libldrnet.so").read_bytes() in contents


def test_only_what_is_missing_or_damaged_is_pushed(phone, run, android, monkeypatch):
    run("bench", android, *PHONE)
    before = phone.files()
    library = next(path for path in before if path.suffix == ".so")
    library.write_bytes(b"damaged")
    run("bench", android, *PHONE)
    assert [path for path, inode in phone.files().items() if inode != before[path]] == [library]
    monkeypatch.setattr(remote, "KEPT_FILES", 1)
    with get_device(NAME, Access(SERVER)).claim():
        pass
    assert len(phone.files()) == 1


def test_devices_lists_the_phone(phone, run):
    assert NAME in run("devices", "--adb-server", SERVER)


@pytest.mark.parametrize("comes_back", [False, True])
def test_unplugged_mid_run(comes_back, phone, run, release, frames, monkeypatch):
    calls, infer = [], RunnerSession.infer

    def unplug_at_the_tenth_frame(self, rgb):
        calls.append(rgb)
        if len(calls) == 10:
            phone.unplug()
            wait_until(lambda: phone.fixed() == ["true", "false"])
        return infer(self, rgb)

    monkeypatch.setattr(RunnerSession, "infer", unplug_at_the_tenth_frame)
    monkeypatch.setattr(job, "pause", lambda seconds: comes_back and phone.plug_in())
    words = ("bench", release(("android", "linux")), *PHONE, "--device", "local", "--data", frames)
    lost, local = run(*words, "--json", status=0 if comes_back else 3)["devices"]
    assert "connection was lost while running the model" in lost["notes"][0]
    assert comes_back or f"{NAME}: it is not connected, or was unplugged" in lost["fault"]
    assert local["runs"][0]["timings"]
    assert all(path.read_bytes().startswith(b"\x7fELF") for path in phone.files())


def test_a_full_disk(phone, run, release):
    (phone.storage / "filler").write_bytes(bytes((1 << 20) - 16384))
    output = run(
        "bench",
        release(("android",), fault="static volatile char big[400000] = {1}; big[0]"),
        *PHONE,
        status=3,
    )
    assert f"{NAME}: a command failed" in output
    assert "No space left on device" in output
    assert not list(phone.storage.rglob("*.part"))


def test_an_instruction_that_the_cpu_lacks(phone, run, release):
    smmla = release(("android",), fault='__asm__ volatile(".inst 0x4e80a400")')
    assert f"{NAME}: the runner died of SIGILL" in run("bench", smmla, *PHONE, status=3)
    assert phone.fixed() == ["true", "false"]


def test_an_abi_that_no_artifact_has(phone, run, android):
    phone.properties.write_text("[ro.product.cpu.abi]: [riscv64]\n")
    assert f"{NAME}: its ABI is riscv64" in run("bench", android, *PHONE, status=3)


def test_an_emulator_passes_no_latency_gate(phone, run, android):
    phone.properties.write_text(PROPERTIES + "[ro.kernel.qemu]: [1]\n")
    assert "it is an emulator" in run(
        "gate", android, *PHONE, "--latency-only", "--max-latency-ms", 99, status=3
    )


def test_two_jobs_for_one_phone(phone, run, android):
    with get_device(NAME, Access(SERVER)).claim():
        output = run("bench", android, *PHONE, "--wait", 0.2, status=3)
        assert f"{NAME}: another job is using it" in output
        assert phone.fixed() == ["true"]


@contextmanager
def refusing_server(answer):
    """Debian's adbd has no authentication, so this stands in for a server with such a phone."""
    requests = []

    class Refusal(socketserver.BaseRequestHandler):
        def handle(self):
            requests.append(request := self.request.recv(200)[4:].decode())
            status, text = ("OKAY", "0029") if request == "host:version" else ("FAIL", answer)
            self.request.sendall(f"{status}{len(text):04x}{text}".encode())

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Refusal) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", requests
        server.shutdown()


@pytest.mark.parametrize(
    ("answer", "cause", "tries"),
    [
        ("device unauthorized.\nThis adb server's $ADB_VENDOR_KEYS is not set", "unauthorised", 1),
        ("device offline", "offline", 3),
    ],
)
def test_a_phone_that_cannot_be_used(answer, cause, tries, run, android):
    with refusing_server(answer) as (server, requests):
        output = run("bench", android, "--device", "adb:R58M", "--adb-server", server, status=3)
    assert f"adb:R58M: it is {cause}" in output
    assert requests == ["host:version", "host:tport:serial:R58M"] * tries


def test_no_server_is_started_in_place_of_a_named_one(run, android, on_path, monkeypatch):
    monkeypatch.setenv("ADBUTILS_ADB_PATH", str(on_path("adb", "touch started")))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        server = f"127.0.0.1:{deaf.getsockname()[1]}"
        output = run("bench", android, "--device", "adb:R58M", "--adb-server", server, status=3)
    assert f"no adb server answers at {server}" in output
    assert not Path("started").exists()
