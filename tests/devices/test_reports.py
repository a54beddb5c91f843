"""`compare`, and what CI systems read."""

import csv
import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ldrdeploy.gates.results import judge
from ldrdeploy.records.devices import Placement
from ldrdeploy.report.junit import junit
from ldrdeploy.report.markdown import results_summary
from tests.devices.timings import results, save

TIMES = [1.0, 1.02, 0.98, 1.01, 0.99, 1.0]
HOSTILE = '=1+1 <script>alert("x")</script> | [a](b) \x1b'


def test_each_row_is_set_against_the_one_most_like_it(run):
    core_ml = {"target": "ios", "engine": "Core ML", "placement": Placement(name="ALL")}
    for name, one in {
        "1": results("adb:a", TIMES, version="1"),
        "2": results("adb:b", [2 * time for time in TIMES], version="1"),
        "3": results("adb:b", [3 * time for time in TIMES], version="2"),
        "4": results("ios:c", [time / 4 for time in TIMES], version="1", **core_ml),
    }.items():
        save(Path("all", name), one)
    _, chip, version, iphone = run("compare", "all", "--json")["rows"]
    assert (chip["versus_row"], chip["unlike"]) == (1, "")
    assert 1.9 < chip["ratio_low"] < 2 < chip["ratio_high"] < 2.1
    assert (version["versus_row"], version["ratio"]) == (2, pytest.approx(1.5))
    assert {"engine", "compute units"} <= set(iphone["unlike"].split(", "))
    assert "every other engine is CPU only" in run("compare", "all")


def test_a_throttled_row_is_unlike_a_cool_one(run):
    hot = results("adb:b", TIMES)
    timing = hot.devices[0].runs[0].timings[0]
    timing.condition = timing.condition.model_copy(update={"thermal": "severe"})
    rows = run("compare", save(Path("a"), results("adb:a", TIMES)), save(Path("b"), hot), "--json")[
        "rows"
    ]
    assert (rows[1]["thermal"], rows[1]["unlike"]) == ("severe", "throttled")


def test_a_gate_gives_a_paired_ratio(run):
    drifting = [1, 2, 3, 1, 2, 3]
    save(Path("a"), results("adb:a", [1.1 * time for time in drifting], drifting))
    baseline, candidate = run("compare", "a", "--json")["rows"]
    assert baseline["release"] == "LDRNet 1"
    assert candidate["ratio_low"] == pytest.approx(1.1)


def test_a_baseline_keeps_its_own_precision_and_instruction_set(run):
    one = results("adb:a", TIMES, TIMES, instruction_set="i8mm", baseline_precision="int8, raised")
    one.devices[0].runs[0].baseline.processes[0].instruction_set = "dotprod"
    _, candidate = run("compare", save(Path("a"), one), "--json")["rows"]
    assert candidate["unlike"] == "precision, instruction set"


def test_what_a_device_calls_itself_stays_text(run):
    one = results(f"adb:{HOSTILE}", TIMES, TIMES, soc=HOSTILE)
    run("compare", save(Path("a"), one), "--csv", "out/table.csv", "--html", "out/page.html")
    with Path("out/table.csv").open(encoding="utf-8-sig") as table:
        assert next(csv.DictReader(table))["soc"] == f"'{HOSTILE}"
    assert "<script" not in Path("out/page.html").read_text()
    verdict = judge([one])
    assert HOSTILE[:-1] in ElementTree.fromstring(junit(verdict, "name"))[0][-3].get("classname")
    assert r"\<script\>alert" in results_summary([one], verdict)
    assert r"\| \[a\]" in results_summary([one], verdict)


def test_undecided_is_an_error_in_junit():
    root = ElementTree.fromstring(junit(judge([results("adb:a", TIMES, TIMES)], ["adb:b"]), "name"))
    assert root.get("errors") == "1"
    assert root.find(".//testcase[@classname='adb:b']/error") is not None


def test_the_page_has_its_charts_and_photos_only_when_asked(run, release, frames):
    run(
        "bench",
        release(),
        "--data",
        frames,
        "--mode",
        "all",
        "--sustained-seconds",
        0.1,
        "--out",
        "a",
    )
    run("compare", "a", "--html", "page.html")
    page = Path("page.html").read_text()
    for part in (
        "Latency distributions",
        "Sustained load",
        "Accuracy against latency",
        'polygon class="truth"',
        'polygon class="predicted"',
    ):
        assert part in page
    assert not re.search(r"\b(nan|inf)\b|(src|href)=", page)
    run("compare", "a", "--html", "page.html", "--photos-from", frames)
    assert Path("page.html").read_text().count('href="data:image/jpeg') == 6


def test_compare_replaces_no_file_of_the_user(run):
    Path("mine.csv").write_text("mine")
    run("compare", save(Path("a"), results("adb:a", TIMES)), "--csv", "mine.csv", status=2)
    assert Path("mine.csv").read_text() == "mine"


def test_the_workflow_example_passes_actionlint(tools):
    program = shutil.which("actionlint") or tools("actionlint/bin/actionlint")
    example = Path(__file__).parents[2] / "docs/examples/latency-gate.yml"
    done = subprocess.run([program, example], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
