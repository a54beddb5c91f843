"""What `bench` and `gate` print and write."""

from collections.abc import Sequence

from ldrdeploy.gates.results import label_devices
from ldrdeploy.records.results import JUNIT, PAGE, SUMMARY, Results
from ldrdeploy.records.verdict import Status, Verdict
from ldrdeploy.report import accuracy, latency, terminal
from ldrdeploy.report.compare.page import page
from ldrdeploy.report.junit import junit
from ldrdeploy.report.markdown import results_summary

_COSTLIEST_LAYERS = 5


def reports(merged: Sequence[Results], verdict: Verdict) -> dict[str, str]:
    """The text of each report on `merged`, by file name."""
    return {
        JUNIT: junit(verdict, merged[0].release.name),
        SUMMARY: results_summary(merged, verdict),
        PAGE: page(merged, verdict),
    }


def print_results(merged: Sequence[Results], verdict: Verdict, ending: str) -> None:
    _print(latency.DEVICE_HEADINGS, latency.device_rows(*merged))
    _print(latency.HEADINGS, latency.rows(*merged))
    _print(latency.ACCURACY_HEADINGS, latency.accuracy_rows(*merged))
    for table in accuracy.device_tables(merged):
        _print(*table)
    for label, _, device in label_devices(merged):
        for run in device.runs:
            headings = (
                f"Costliest layers of {run.subject} on {label}",
                *latency.LAYER_HEADINGS[1:],
            )
            _print(headings, latency.layer_rows(run, _COSTLIEST_LAYERS) if run.gated else [])
    for sentence in latency.recommendations(*merged):
        terminal.print_line(sentence)
    for check in verdict.checks:
        if check.status == Status.PASS and check.gate in ("max-slowdown", "max-latency-ms"):
            terminal.print_line(
                terminal.coloured(check.status) + f"  {check.subject}: {check.message}"
            )
    terminal.print_notes(list(dict.fromkeys(note for one in merged for note in one.notes)))
    terminal.print_verdict(verdict, ending)


def _print(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    if rows:
        terminal.print_table(headings, rows)
        terminal.print_line()
