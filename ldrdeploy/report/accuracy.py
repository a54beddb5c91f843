"""Accuracy records as rows of text, for the terminal and the page alike."""

from collections.abc import Mapping, Sequence
from itertools import compress

from ldrdeploy.core.subject import FLOAT, Subject
from ldrdeploy.records.accuracy import Accuracy, ClassScore, Refinement, Regression
from ldrdeploy.records.results import Results
from ldrdeploy.report.terminal import print_line, print_table

TERMS = (
    "Jaccard (or IoU, for a mask) is the overlap of the found and the true document, from 0 to 1, "
    "on the frames that have one. Drop is how much of it an artifact loses against the float "
    "model. Drift is how far its corners lie from the float model's, in input pixels."
)
_FIGURES = ("Drop [95% interval]", "Drift px, mean / p99", "Missed", "False")
_BRIEF_FIGURES = ("Drop", "Drop\nat most", "Drift px\nmean/p99", "Missed\n/false")
"""Shorter headings, which fit a terminal of 80 columns."""

Table = tuple[Sequence[str], list[list[str]]]
"""Headings and rows."""


def like_for_like(records: Sequence[Accuracy]) -> list[Accuracy]:
    """The records whose drop is due to quantization. Refined ones have their own table."""
    return [record for record in records if record.subject.entry != "refined"]


def overview(records: Sequence[Accuracy], brief: bool = False) -> Table:
    rows = [
        [str(one.subject), one.provenance, _score(one), *_figures(one, one, brief)]
        for one in like_for_like(records)
    ]
    return _table(("Model", "Scored", records[0].metric), rows, brief)


def classes(records: Sequence[Accuracy], brief: bool = False) -> Table:
    """A row for each class and model, grouped by class."""
    rows = [
        [
            f"{row.name} ({row.frames})",
            str(one.subject),
            f"{row.jaccard:.4f}",
            *_figures(one, row, brief),
        ]
        for one in like_for_like(records)
        for row in one.classes
    ]
    rows.sort(key=lambda row: row[0])
    return _table(("Class (frames)", "Model", records[0].metric), rows, brief)


def outcomes(records: Sequence[Accuracy]) -> Table:
    """The figures against the labels, for the records that have any."""
    measured = [record for record in records if record.figures]
    thresholds = "/".join(dict.fromkeys(f"{record.threshold:g}" for record in measured))
    columns = {
        "success_rate": (f"Score >= {thresholds}", ".1%"),
        "corner_error": ("Corner error, median", ".2%"),
        "corner_error_p90": ("p90", ".2%"),
        "miss_rate": ("Missed", ".1%"),
        "false_finds": ("False finds", ".1%"),
        "wrong_classes": ("Wrong class", ".1%"),
    }
    columns = {key: columns[key] for key in columns if any(key in one.figures for one in measured)}

    def cell(record: Accuracy, key: str) -> str:
        figure = record.figures.get(key)
        return format(figure.measured.value, columns[key][1]) if figure else "-"

    rows = [[str(record.subject), *(cell(record, key) for key in columns)] for record in measured]
    return ["Model", *(heading for heading, _ in columns.values())], rows


def refinements(by_subject: Mapping[Subject, Refinement]) -> Table:
    headings = ("Model", "Jaccard without", "With", "Gain", "Worse by 0.01")
    rows = [
        [
            str(subject),
            f"{found.change.baseline_jaccard:.4f}",
            f"{found.change.jaccard:.4f}",
            f"{-found.change.value:+z.4f}",
            f"{found.worse:.1%}",
        ]
        for subject, found in by_subject.items()
    ]
    return headings, rows


def jitter(records: Sequence[Accuracy], refined: Mapping[Subject, Refinement]) -> Table:
    """It has no rows unless the data has clips."""
    figures = [(str(record.subject), record.jitter) for record in records]
    figures += [(f"{subject} and tracked", one.jitter_tracked) for subject, one in refined.items()]
    rows = [[name, f"{pixels:.2f}"] for name, pixels in figures if pixels is not None]
    return ("Model", "Jitter, pixels a frame"), rows


def regressions(by_subject: Mapping[Subject, Regression]) -> Table:
    headings = ("Model", "Baseline", "This release", "Loss [95% interval]", "Missed, then/now")
    return headings, [
        [
            str(subject),
            f"{found.baseline_jaccard:.4f}",
            f"{found.jaccard:.4f}",
            f"{found.loss:z.4f}",
            f"{found.baseline_missed}/{found.missed}",
        ]
        for subject, found in by_subject.items()
        if found.jaccard is not None
    ]


def device_tables(merged: Sequence[Results]) -> list[Table]:
    """What devices returned, against the labels and against the baseline."""
    scored = [run for results in merged for run in results.runs if run.accuracy]
    by_subject = {run.accuracy.subject: run.regression for run in scored if run.accuracy}
    return [
        outcomes([run.accuracy for run in scored if run.accuracy]),
        regressions({subject: found for subject, found in by_subject.items() if found}),
    ]


def describe_frames(record: Accuracy) -> str:
    clips = f" of {record.clips} clips" if record.clips < record.frames else ""
    truth = "labels" if record.labelled else "the float model, since there are no labels"
    kinds = f"{record.documents} with a document, {record.empty} empty"
    if repeats := record.frames - (record.documents or 0) - record.empty:
        kinds += f", {repeats} repeated"
    return f"{record.frames} frames{clips} ({kinds}), against {truth}"


def print_accuracy(
    records: Sequence[Accuracy], refined: Mapping[Subject, Refinement], by_class: bool = False
) -> None:
    print_line(f"Accuracy on {describe_frames(records[0])}", "bold")
    print_table(*overview(records, brief=True))
    tables = [refinements(refined), outcomes(records), jitter(records, refined)]
    for headings, rows in [*tables, classes(records, brief=True)] if by_class else tables:
        if rows:
            print_line()
            print_table(headings, rows)


def _score(record: Accuracy) -> str:
    return "-" if record.documents == 0 else f"{record.jaccard.value:.4f}"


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
    """Build the table, leaving out the columns that are empty in every row."""
    headings = (*first, *(_BRIEF_FIGURES if brief else _FIGURES))
    filled = [any(column) for column in zip(*rows, strict=True)]
    return list(compress(headings, filled)), [list(compress(row, filled)) for row in rows]
