"""Accuracy records as rows of text, for the terminal and the page alike."""

from collections.abc import Sequence
from itertools import compress

from ldrdeploy.gates.records import FLOAT, Accuracy, ClassScore
from ldrdeploy.report.terminal import print_line, print_table

_FIGURES = ("Drop [95% interval]", "Drift px, mean / p99", "Missed", "False")
_BRIEF_FIGURES = ("Drop", "Drop\nat most", "Drift px\nmean/p99", "Missed\n/false")
"""To fit a terminal of 80 columns."""

Table = tuple[Sequence[str], list[list[str]]]
"""Headings and rows."""


def overview(records: Sequence[Accuracy], brief: bool = False) -> Table:
    rows = [
        [one.subject, one.provenance, f"{one.jaccard.value:.4f}", *_figures(one, one, brief)]
        for one in records
    ]
    return _table(("Model", "Scored", records[0].metric), rows, brief)


def classes(records: Sequence[Accuracy], brief: bool = False) -> Table:
    """Class by class, and within each in the order of `records`."""
    rows = [
        [
            f"{row.name} ({row.frames})",
            one.subject,
            f"{row.jaccard:.4f}",
            *_figures(one, row, brief),
        ]
        for one in records
        for row in one.classes
    ]
    rows.sort(key=lambda row: row[0])
    return _table(("Class (frames)", "Model", records[0].metric), rows, brief)


def describe_frames(record: Accuracy) -> str:
    clips = f" of {record.clips} clips" if record.clips < record.frames else ""
    truth = "labels" if record.labelled else "the float model, since there are no labels"
    return f"{record.frames} frames{clips}, against {truth}"


def print_accuracy(records: Sequence[Accuracy], by_class: bool = False) -> None:
    print_line(f"Accuracy on {describe_frames(records[0])}", "bold")
    print_table(*overview(records, brief=True))
    if by_class and records[0].classes:
        print_line()
        print_table(*classes(records, brief=True))


def _figures(record: Accuracy, score: Accuracy | ClassScore, brief: bool) -> list[str]:
    drop, drifts = (
        score.drop,
        () if score.drift_mean is None else (score.drift_mean, score.drift_p99),
    )
    if brief:
        bound = "-" if drop.high is None else f"{drop.high:z.4f}"
        paired = [f"{drop.value:z.4f}", bound, "/".join(f"{drift:.2f}" for drift in drifts)]
        counts = [f"{score.missed}/{score.false}"]
    else:
        paired = [f"{drop:z.4f}", " / ".join(f"{drift:.3f}" for drift in drifts)]
        counts = [str(score.missed), str(score.false)]
    return ([""] * len(paired) if record.subject == FLOAT else paired) + counts


def _table(first: Sequence[str], rows: list[list[str]], brief: bool) -> Table:
    """Without the columns that no row fills."""
    headings = (*first, *(_BRIEF_FIGURES if brief else _FIGURES))
    filled = [any(column) for column in zip(*rows, strict=True)]
    return list(compress(headings, filled)), [list(compress(row, filled)) for row in rows]
