"""Accuracy records as rows of text, for the terminal and the page alike."""

from collections.abc import Sequence
from itertools import compress

from ldrdeploy.gates.records import FLOAT, Accuracy, ClassScore
from ldrdeploy.report.terminal import print_line, print_table

_FIGURES = ("Drop [95% interval]", "Drift px, mean / p99", "Missed", "False")

Table = tuple[Sequence[str], list[list[str]]]
"""Headings and rows."""


def overview(records: Sequence[Accuracy]) -> Table:
    headings = ("Model", "Scored", records[0].metric, *_FIGURES)
    rows = [
        [one.subject, one.provenance, f"{one.jaccard.value:.4f}", *_figures(one, one.subject)]
        for one in records
    ]
    return _without_empty_columns(headings, rows)


def classes(records: Sequence[Accuracy]) -> Table:
    """Class by class, and within each in the order of `records`."""
    rows = [
        [row.name, str(row.frames), one.subject, f"{row.jaccard:.4f}", *_figures(row, one.subject)]
        for one in records
        for row in one.classes
    ]
    headings = ("Class", "Frames", "Model", records[0].metric, *_FIGURES)
    return _without_empty_columns(headings, sorted(rows, key=lambda row: row[0]))


def describe_frames(record: Accuracy) -> str:
    clips = f" of {record.clips} clips" if record.clips < record.frames else ""
    truth = "labels" if record.labelled else "the float model, since there are no labels"
    return f"{record.frames} frames{clips}, against {truth}"


def print_accuracy(records: Sequence[Accuracy], by_class: bool = False) -> None:
    print_line(f"Accuracy on {describe_frames(records[0])}", "bold")
    print_table(*overview(records))
    if by_class and records[0].classes:
        print_line()
        print_table(*classes(records))


def _figures(score: Accuracy | ClassScore, subject: str) -> list[str]:
    drift = "" if score.drift_mean is None else f"{score.drift_mean:.3f} / {score.drift_p99:.3f}"
    paired = ["", ""] if subject == FLOAT else [f"{score.drop:z.4f}", drift]
    return [*paired, str(score.missed), str(score.false)]


def _without_empty_columns(headings: Sequence[str], rows: list[list[str]]) -> Table:
    filled = [any(column) for column in zip(*rows, strict=True)]
    return list(compress(headings, filled)), [list(compress(row, filled)) for row in rows]
