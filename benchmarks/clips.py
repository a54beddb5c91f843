"""Writes short clips made from labelled photos, so that a few real photos can go through a gate.

    python -m benchmarks.clips LABELS OUT [--only TEXT]...

Each frame is another window of its photo, as a hand-held camera would frame it, and holds the whole
document. A photo's frames are one clip, so the gate's intervals count it once.
"""

from pathlib import Path

import click
import numpy as np
from PIL import Image

from ldrdeploy.data import load_dataset, read_frame

FRAMES = 8
_LARGEST_MARGIN = 0.12


@click.command(help=__doc__)
@click.argument("labels", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--only", multiple=True, help="Take the photos whose names hold this.")
def main(labels: Path, out: Path, only: tuple[str, ...]) -> None:
    out.mkdir(parents=True)
    rows = ["image,clip,tl_x,tl_y,bl_x,bl_y,br_x,br_y,tr_x,tr_y"]
    for number, sample in enumerate(load_dataset(labels)):
        if sample.corners is None or not any(text in sample.name for text in only or [""]):
            continue
        photo, random = read_frame(sample), np.random.default_rng(number)
        room = np.array([sample.corners.min(0), sample.size - sample.corners.max(0)]) / 2
        room = room.clip(0, np.multiply(sample.size, _LARGEST_MARGIN))
        for frame in range(FRAMES):
            start, end = (room * random.random((2, 2))).astype(int)
            stop = sample.size - end
            name = f"{number}_{frame}.jpg"
            window = photo[start[1] : stop[1], start[0] : stop[0]]
            Image.fromarray(window).save(out / name, quality=95)
            rows.append(",".join(map(str, [name, sample.clip, *(sample.corners - start).flat])))
    (out / "labels.csv").write_text("\n".join(rows) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
