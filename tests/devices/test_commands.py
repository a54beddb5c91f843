"""`bench` and `gate` on this host."""

import os
import shutil
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ldrdeploy.devices import get_device
from ldrdeploy.measure.models import artifacts
from ldrdeploy.measure.timing import samplers
from ldrdeploy.records.release import Release

LOOSE = ("--max-slowdown", "100%")
"""So that a loaded machine decides nothing here."""


def statuses(results):
    return {check["gate"]: check["status"] for check in results["verdict"]["checks"]}


def test_bench_measures_every_mode_and_layer(run, release, frames):
    began = time.monotonic()
    results = run(
        "bench", release(), "--data", frames, "--mode", "all", "--sustained-seconds", 0.2, "--json"
    )
    assert time.monotonic() - began > 4 / 30 + 0.2
    found = results["devices"][0]["runs"][0]
    burst, paced, sustained = found["timings"]
    assert len(burst["processes"]) == 2
    assert (
        0 < burst["summary"]["p50_ms"] <= burst["summary"]["p90_ms"] <= burst["summary"]["p99_ms"]
    )
    assert burst["summary"]["first_result_ms"] > burst["summary"]["load_ms"] > 0
    assert 0.5e6 < burst["summary"]["peak_bytes"] < 2e6
    assert len(paced["processes"][0]["bursts"][0]) == 4
    assert sustained["curve"][-1]["seconds"] >= 0.2
    assert [name for name, _ in found["layers"]] == ["first", "second"]
    assert found["accuracy"]["jaccard"]["value"] == pytest.approx(1, abs=1e-5)
    assert len(list(Path("results").glob("*/*"))) == 4


def test_openvino_runs_in_a_process_of_its_own(run, release, frames, monkeypatch):
    monkeypatch.setattr("ldrdeploy.measure.timing.PROCESSES", 1)
    found = run("bench", release(("openvino",)), "--data", frames, "--json")["devices"][0]["runs"][
        0
    ]
    assert found["engine"] == "OpenVINO"
    assert found["accuracy"]["drift_mean"] < 0.1
    assert found["timings"][0]["summary"]["p50_ms"] > 0


@pytest.mark.parametrize("target", ["linux", "openvino"])
def test_compared_processes_share_one_core_with_all_their_threads(target, release):
    device, (one,) = get_device("local"), artifacts(Release.open(release((target,))), [target])
    with device.claim():
        placement = device.shared_core(device.info.clusters[0], 1)
        with samplers(device, [one, one], placement):
            shells = [pid for task in Path("/proc/self/task").iterdir() for pid in children(task)]
            runners = [
                pid for shell in shells for pid in children(Path(f"/proc/{shell}/task/{shell}"))
            ]
            ours = [
                pid
                for pid in runners
                if str(one.folder) in Path(f"/proc/{pid}/cmdline").read_text()
            ]
            threads = [
                int(task.name) for pid in ours for task in Path(f"/proc/{pid}/task").iterdir()
            ]
            assert len(ours) == 2
            assert {tuple(os.sched_getaffinity(thread)) for thread in threads} == {placement.cpus}


def children(task):
    return (task / "children").read_text().split()


def test_a_release_passes_against_itself(run, release, frames):
    results = run(
        "gate",
        release(),
        "--baseline",
        release(),
        "--device",
        "local",
        "--data",
        frames,
        *LOOSE,
        "--json",
    )
    assert {"max-slowdown", "max-regression", "max-drop", "max-size-growth"} <= set(
        statuses(results)
    )
    found = results["devices"][0]["runs"][0]
    assert len(found["baseline"]["processes"]) == len(found["timings"][0]["processes"]) >= 6


def test_a_slower_release_fails_in_every_report(run, release):
    words = ("--baseline", release(), "--device", "local", "--latency-only", "--out", "out")
    assert "max-slowdown" in run("gate", release(work=80000), *words, status=1)
    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [case.get("name") for case in suite if case.find("failure") is not None] == [
        "max-slowdown"
    ]
    assert (suite.get("failures"), int(suite.get("tests"))) == ("1", len(suite))
    assert Path("out/summary.md").read_text().startswith("## FAILED")
    run("gate", "--results", "out", status=1)


@pytest.mark.parametrize(
    ("changes", "flags", "failed"),
    [
        ({"shift": 0.05}, (), {"max-drop", "max-regression"}),
        ({"padding": 5000}, (), {"max-size-growth"}),
        ({}, ("--max-latency-ms", 0.001), {"max-latency-ms"}),
    ],
)
def test_each_gate_can_fail(changes, flags, failed, run, release, frames):
    words = (
        "--baseline",
        release(),
        "--device",
        "local",
        "--data",
        frames,
        *LOOSE,
        *flags,
        "--json",
    )
    found = statuses(run("gate", release(**changes), *words, status=1))
    assert {gate for gate, status in found.items() if status == "fail"} == failed


def test_limits_for_one_device_come_from_the_file(run, release):
    Path("ldrdeploy.toml").write_text(
        "max-latency-ms = 1000\n[limits.local]\nmax-latency-ms = 0.001\n"
    )
    run("gate", release(), "--device", "local", "--latency-only", status=1)


def test_a_baseline_without_the_artifact_gives_no_pass(run, release):
    words = ("--baseline", release(("android",)), "--device", "local", "--latency-only")
    assert "the baseline has no linux/int8" in run("gate", release(), *words, status=3)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--latency-only", "--device"),
        ("--device local", "--latency-only"),
        ("--device local --latency-only", "nothing to gate"),
        ("--device local --latency-only --max-latency-ms 5 --max-slowdown 0.1", "needs --baseline"),
        ("--device phone --latency-only --max-latency-ms 5", "is not a device"),
        ("--device ssh:-oProxyCommand=x --latency-only --max-latency-ms 5", "names no host"),
        ("--device qemu:cortex-a7 --latency-only --max-latency-ms 5", "runs the android artifact"),
        ("--device local --target ios --latency-only --max-latency-ms 5", "holds no ios artifact"),
        ("--results --device local", "measures nothing"),
    ],
)
def test_bad_usage(words, message, run, release):
    assert message in run("gate", release(), *words.split(), status=2)
    assert not Path("results").exists()


def test_a_changed_artifact_is_not_measured(run, release):
    copy = Path(shutil.copytree(release(), "copy"))
    (copy / "linux/x86_64/libldrnet.so").write_bytes(b"other")
    assert "has changed" in run("bench", copy, status=2)


def test_results_replace_only_results(run, release):
    assert "never changes" in run("bench", release(), "--out", release() / "more", status=2)
    run("bench", release(), "--out", "out")
    run("bench", release(), "--out", "out")
    Path("out/summary.md").write_text("mine")
    assert "was not written by ldrdeploy" in run("bench", release(), "--out", "out", status=2)
    assert Path("out/summary.md").read_text() == "mine"


def test_devices_describes_the_named_ones(run, release):
    (found,) = run("devices", "local", "--json")["devices"]
    assert found["info"]["abi"] == "x86_64"
    assert found["info"]["clusters"][0]["cpus"]


GENEROUS = ("--device", "local", "--latency-only", "--max-latency-ms", 1000)


@pytest.mark.parametrize(("verdict", "status"), [("fail", 1), ("undecided", 3)])
def test_no_measurement_makes_up_for_the_releases_own_verdict(verdict, status, run, release):
    unfit = release(status=verdict)
    assert "its own gates" in run("gate", unfit, *GENEROUS, "--out", "out", status=status)
    run("gate", "--results", "out", status=status)
    assert "PASSED" not in run("bench", unfit, status=int(verdict == "fail"))


def test_a_baseline_that_failed_is_refused(run, release):
    words = ("gate", release(), *GENEROUS, *LOOSE, "--baseline")
    assert "FAILED its own gates" in run(*words, release(status="fail"), status=2)
    assert "not known to have passed" in run(*words, release(status="undecided"))


def test_bench_gates_nothing_and_stands_for_no_device(run, release, frames):
    printed = run("bench", release(), "--out", "timed")
    assert "UNGATED" in printed
    assert all("PASSED" not in file.read_text() for file in Path("timed").iterdir())
    run("gate", "--results", "timed", status=3)
    assert "PASSED" in run("bench", release(), "--data", frames, "--out", "scored")
    assert "local, require" in run("gate", "--results", "scored", "--require", "local", status=3)


def test_a_later_run_does_not_erase_a_failed_gate(run, release):
    words = ("--device", "local", "--latency-only", "--out", "out", "--max-latency-ms")
    run("gate", release(), *words, 0.0001, status=1)
    assert "An earlier run into this folder failed" in run("gate", release(), *words, 1000)
    run("bench", release(), "--out", "out")
    run("gate", "--results", "out", status=1)
    run("gate", release(padding=9), *words, 1000)  # Other artifacts start afresh.
    run("gate", "--results", "out")
    (kept,) = Path("out").glob("failed-*")
    run("gate", "--results", kept, status=1)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--max-drop 0", "--max-drop needs frames"),
        ("--min-jaccard 0.7", "--min-jaccard needs frames"),
        ("--max-miss-rate 1%", "--max-miss-rate needs frames"),
        ("--max-size-growth 5%", "needs --baseline"),
    ],
)
def test_a_typed_limit_that_cannot_be_checked_is_refused(words, message, run, release):
    assert message in run("gate", release(), *GENEROUS, *words.split(), status=2)
    run("gate", release(), *GENEROUS, "--out", "out")
    assert message in run("gate", "--results", "out", *words.split(), status=2)


def test_a_configured_limit_may_wait_for_another_command_but_says_so(run, release):
    Path("ldrdeploy.toml").write_text('max-drop = "0.1%"\n')
    assert "not checked in this run: --max-drop" in run("gate", release(), *GENEROUS)
