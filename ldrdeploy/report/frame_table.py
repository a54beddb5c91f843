"""Every frame's figures as CSV, with a row for each frame and each model that ran on it."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ldrdeploy.core.files import write_files
from ldrdeploy.geometry import CORNER_NAMES
from ldrdeploy.report.spreadsheet import as_csv
from ldrdeploy.scoring.scorer import Scored

_CORNERS = tuple(f"{corner}_{axis}" for corner in CORNER_NAMES for axis in "xy")
_COLUMNS = (
    *("frame", "subject", "clip", "class", "has_document", "found", "found_class"),
    *("jaccard", "drop", "drift_px", "corner_error", *_CORNERS),
)


def write_frame_table(path: Path, scored: Iterable[Scored]) -> None:
    rows = (row for one in scored for row in _rows(one))
    write_files(path.parent, {path.name: as_csv(_COLUMNS, rows)})


def _rows(scored: Scored) -> Iterator[dict[str, Any]]:
    subject, scorer, predictions = scored
    scores = scorer.scores(predictions)
    drops = scorer.scores(scorer.reference) - scores
    drifts, errors = scorer.drifts(predictions), scorer.corner_errors(predictions)
    corners = (predictions.documents * scorer.frame_sizes).reshape(-1, 8)
    for index, sample in enumerate(scorer.dataset):
        has_document = scorer.present[index]
        yield {
            "frame": sample.name,
            "subject": subject,
            "clip": sample.clip,
            "class": sample.class_name,
            "has_document": int(has_document),
            "found": int(predictions.present[index]),
            "found_class": "/".join(map(str, predictions.classes[index])),
            "jaccard": scores[index] if has_document else "",
            "drop": drops[index] if has_document else "",
            "drift_px": drifts[index],
            "corner_error": errors[index],
            **dict(zip(_CORNERS, corners[index], strict=True)),
        }
