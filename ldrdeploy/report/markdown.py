"""A verdict and its figures as Markdown, for a job's summary or a pull request."""

import re
from collections.abc import Sequence

from ldrdeploy import __version__
from ldrdeploy.records.results import Results
from ldrdeploy.records.verdict import Check, Verdict
from ldrdeploy.report import accuracy, latency


def results_summary(merged: Sequence[Results], verdict: Verdict) -> str:
    baseline = next((one.baseline for one in merged if one.baseline), None)
    title = merged[0].release.name + (f" against {baseline.name}" if baseline else "")
    tables = [
        (latency.HEADINGS, latency.rows(*merged)),
        (latency.ACCURACY_HEADINGS, latency.accuracy_rows(*merged)),
        *accuracy.device_tables(merged),
        (latency.DEVICE_HEADINGS, latency.device_rows(*merged)),
    ]
    return summary(title, verdict, tables)


def summary(
    title: str, verdict: Verdict, tables: Sequence[accuracy.Table], remarks: Sequence[str] = ()
) -> str:
    """`remarks` are paragraphs, which follow the tables."""
    checks = [[one.status, one.subject, one.gate, one.message] for one in verdict.checks]
    problems = map(_problem, verdict.problems)
    caveats = "\n".join(f"- {_text(caveat)}" for caveat in verdict.caveats)
    parts = [
        f"## {verdict.status.word}: {_text(title)}",
        "\n".join(problems),
        *(_table(*table) for table in tables),
        *map(_text, remarks),
        caveats and f"**Simulated, not measured or not checked**\n\n{caveats}",
        f"<details><summary>All {len(checks)} checks</summary>",
        _table(("Result", "Subject", "Gate", "Finding"), checks),
        "</details>",
        f"Written by ldrdeploy {__version__}.",
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _problem(check: Check) -> str:
    frames = f" See {', '.join(frame.name for frame in check.frames)}." if check.frames else ""
    return (
        f"- **{check.status}** {_text(f'{check.subject}, {check.gate}: {check.message}{frames}')}"
    )


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows] if rows else []
    return "\n".join(f"| {' | '.join(map(_text, line))} |" for line in lines)


def _text(text: str) -> str:
    """`text` on one line, with nothing that reads as markup."""
    return re.sub(r"([\\`*_\[\]<>|~&$#@])", r"\\\1", " ".join(text.split()))
