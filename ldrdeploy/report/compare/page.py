"""The comparison as one self-contained page."""

import base64
import io
from collections.abc import Sequence
from pathlib import Path

from ldrdeploy.bench.records import Results
from ldrdeploy.errors import DataError
from ldrdeploy.gates.records import FrameScore
from ldrdeploy.gates.verdict import Verdict
from ldrdeploy.report import latency
from ldrdeploy.report.compare import charts, table
from ldrdeploy.report.html import render

_PHOTO_SIZE = (480, 480)


def page(
    merged: Sequence[Results], verdict: Verdict | None = None, photos_from: Path | None = None
) -> str:
    rows = table.compare(merged)
    # A run has a row for each mode, and one for its baseline; its first own row stands for it.
    runs = list({id(row.run): row for row in reversed(rows) if not row.is_baseline}.values())[::-1]
    scored = [row for row in runs if row.run.accuracy]
    worst = [frame for row in scored if row.run.accuracy for frame in row.run.accuracy.worst]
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
        scored=scored,
        profiled=[row for row in runs if row.run.layers],
        photos=_photos(worst, photos_from) if photos_from else {},
        charts=charts,
        latency=latency,
    )


def _photos(frames: Sequence[FrameScore], data: Path) -> dict[str, str]:
    """Data URLs, by the frame's name."""
    from PIL import Image

    from ldrdeploy.data import load_dataset, read_frame

    samples = {(one.name, one.size): one for one in load_dataset(data, labelled=False)}
    photos = {}
    for name, size in dict.fromkeys((frame.name, frame.size) for frame in frames):
        if (name, size) not in samples:
            raise DataError(f"{data} has no frame {name}; name the --data that was measured.")
        image = Image.fromarray(read_frame(samples[name, size]))
        image.thumbnail(_PHOTO_SIZE)
        image.save(encoded := io.BytesIO(), "JPEG")
        photos[name] = f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
    return photos
