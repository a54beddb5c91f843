"""The comparison as one self-contained page."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ldrdeploy.records.manifest import Manifest
from ldrdeploy.records.results import Results
from ldrdeploy.records.verdict import Verdict
from ldrdeploy.report import accuracy, latency
from ldrdeploy.report.compare import charts, table
from ldrdeploy.report.html import render
from ldrdeploy.report.photos import read_photos


def page(
    merged: Sequence[Results],
    verdict: Verdict | None = None,
    photos_from: Path | None = None,
    releases: Mapping[str, Manifest] | None = None,
) -> str:
    """`releases` are by title. Their own frames are shown beside those that devices scored."""
    rows, releases = table.compare(merged), releases or {}
    # A run has a row for each mode, and one for its baseline; its first own row stands for it.
    runs = list({id(row.run): row for row in reversed(rows) if not row.is_baseline}.values())[::-1]
    scored = [(title, manifest.accuracy) for title, manifest in releases.items()]
    for results in merged:
        if records := tuple(run.accuracy for run in results.runs if run.accuracy):
            scored.append((f"{results.release.name} on devices", records))
    # Without a verdict of its own, the page explains those that its inputs came with.
    verdicts = [(title, manifest.verdict) for title, manifest in releases.items()]
    verdicts += [(f"{one.release.name} on devices", one.verdict) for one in merged if not verdict]
    explained = [(f"{title}: {one.status.word}, on these frames", one) for title, one in verdicts]
    shown = [frame for _, records in scored for record in records for frame in record.worst]
    shown += [frame for _, one in verdicts for check in one.problems for frame in check.frames]
    devices = {row.label: row.device for row in rows}
    return render(
        "compare.html",
        "ldrdeploy.report.compare",
        verdict=verdict,
        releases=list(dict.fromkeys(one.release.name for one in merged)),
        headings=table.HEADINGS,
        rows=rows,
        notes=table.notes(merged, rows),
        devices=[
            latency.device_row(one.name, one.info, one.condition)
            for one in devices.values()
            if one.info
        ],
        cells=[row.cells() for row in rows],
        scored=scored,
        explained=explained,
        outcomes=accuracy.outcomes([record for _, records in scored for record in records]),
        terms=accuracy.TERMS,
        profiled=[row for row in runs if latency.layer_rows(row.run)],
        photos=read_photos(shown, photos_from) if photos_from else {},
        charts=charts,
        latency=latency,
    )
