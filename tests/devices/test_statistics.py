"""The latency gates and the merging of results, on made-up times."""

from pathlib import Path

import numpy as np
import pytest

from ldrdeploy.gates import latency
from ldrdeploy.gates.results import judge
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.results import Process, Timing
from ldrdeploy.records.verdict import Status
from tests.devices.timings import results, save, timing

STEADY = [1.0, 1.001, 0.999, 1.0, 1.002, 0.998]


def sequential_verdict(random, slowdown, spread):
    ours, theirs = np.exp(random.normal(0, spread, (2, latency.LOOKS[-1])))
    for look in latency.LOOKS:
        pair = timing(ours[:look] * (1 + slowdown)), timing(theirs[:look])
        if latency.is_decided(Limits(), *pair):
            break
    return latency.gate_latency("", Limits(), 1, *pair)[0].status


@pytest.mark.parametrize(
    ("slowdown", "status", "fewest", "most"),
    [(0, Status.PASS, 190, 200), (0.1, Status.FAIL, 190, 200), (0.05, Status.UNDECIDED, 192, 200)],
)
def test_error_rates_hold_although_sampling_stops_early(slowdown, status, fewest, most):
    random = np.random.default_rng(0)
    verdicts = [sequential_verdict(random, slowdown, 0.027) for _ in range(200)]
    assert fewest <= verdicts.count(status) <= most


def test_many_runs_of_few_processes_do_not_narrow_the_interval():
    def of(times):
        return Timing(
            processes=[Process(load=1, first_run=1, bursts=[[one] * 5000]) for one in times]
        )

    assert latency.slowdown(of([1200, 1000]), of([1000, 1000]), 1).at_most(0.05) == Status.UNDECIDED


def test_a_disturbance_that_both_share_cancels():
    def of(factor):
        bursts = [[round(factor * load)] * 3 for load in (1000, 3000, 1000, 2000)]
        return Timing(processes=[Process(load=1, first_run=1, bursts=bursts)] * 6)

    assert latency.slowdown(of(1.1), of(1), 1).low == pytest.approx(0.1)


def test_the_ceiling_holds_the_tail_and_not_the_median():
    tailed = Timing(
        processes=[Process(load=1, first_run=1, bursts=[[10**6] * 8 + [9 * 10**6] * 2])] * 6
    )
    (check,) = latency.gate_latency("", Limits(max_latency_ms=2), 1, tailed, None)
    assert check.status == Status.FAIL


def test_a_narrow_failure_does_not_stand_among_many_devices():
    narrow = results("adb:a", [1.07, 1.09, 1.08, 1.07, 1.09, 1.08], STEADY)
    others = [results(f"adb:{n}", STEADY, STEADY) for n in range(30)]
    assert judge([narrow]).status == Status.FAIL
    assert judge([narrow, *others]).status == Status.UNDECIDED
    assert not latency.is_decided(Limits(), narrow.devices[0].runs[0].timings[0], timing(STEADY))


def test_hosts_merge_into_one_verdict(run):
    save(Path("all/one"), results("adb:a", STEADY, STEADY))
    save(Path("all/two"), results("local", STEADY, STEADY))
    run("gate", "--results", "all", "--require", "adb:a", "--require", "local", "--out", "merged")
    assert "PASSED" in Path("merged/summary.md").read_text()
    assert "ios:X, require" in run("gate", "--results", "all", "--require", "ios:X", status=3)


def test_a_failure_outranks_a_missing_device_and_a_second_try(run):
    save(Path("first"), results("local", [2 * one for one in STEADY], STEADY))
    save(Path("second"), results("local", STEADY, STEADY))
    assert "on local #1" in run(
        "gate", "--results", "first", "second", "--require", "adb:a", status=1
    )


def test_merging_keeps_the_stored_limits_unless_others_are_set(run):
    slow = results("adb:a", [1.2 * one for one in STEADY], STEADY)
    slow.limits = Limits(per_device={"adb": {"max_slowdown": 0.3}})
    save(Path("slow"), slow)
    run("gate", "--results", "slow")
    run("gate", "--results", "slow", "--max-slowdown", 0.1, status=1)
    run("gate", "--results", "slow", "--max-latency-ms", 1, status=1)


def test_a_stored_verdict_is_not_trusted(run):
    slow = results("adb:a", [2 * one for one in STEADY], STEADY)
    slow.verdict = judge([results("adb:a", STEADY, STEADY)])
    run("gate", "--results", save(Path("slow"), slow), status=1)


def test_results_of_other_artifacts_do_not_merge(run):
    save(Path("a"), results("adb:a", STEADY))
    save(Path("b"), results("adb:b", STEADY, version="3"))
    assert "different releases" in run("gate", "--results", "a", "b", status=2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-50], "is damaged"),
        (lambda text: "[]", "is not results"),
        (lambda text: text.replace('"results_format":2', '"results_format":9'), "format 9"),
        (lambda text: text.replace("[[1000000,1000000,1000000]]", "[[]]"), "is damaged at devices"),
        (lambda text: text.replace("]]}", "],[5]]}", 1), "is damaged at devices"),
    ],
)
def test_damaged_results_are_bad_input(change, message, run):
    path = save(Path("a"), results("adb:a", STEADY, STEADY)) / "results.json"
    path.write_text(change(path.read_text()))
    assert message in run("gate", "--results", path, status=2)


@pytest.mark.parametrize(
    ("limit", "status"),
    [("25%", 0), ("0.25", 0), (" 10 % ", 1), ("250%", 0), ("25", 2), ("1", 2), ("-100%", 2)],
)
def test_a_limit_is_a_fraction_or_a_percentage(limit, status, run):
    save(Path("slow"), results("adb:a", [1.2 * one for one in STEADY], STEADY))
    printed = run("gate", "--results", "slow", "--max-slowdown", limit, status=status)
    assert limit != "25" or "write 25% or 0.25" in printed


@pytest.mark.parametrize(("factor", "status"), [(0.8, 0), (0.95, 1)])
def test_a_negative_slowdown_demands_a_speed_up(factor, status, run):
    save(Path("fast"), results("adb:a", [factor * one for one in STEADY], STEADY))
    run("gate", "--results", "fast", "--max-slowdown", "-10%", status=status)
