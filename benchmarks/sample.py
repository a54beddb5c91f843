"""A float model's scores on labelled frames, as they are and turned by each quarter.

    python -m benchmarks.sample calibration/sample.onnx SMARTDOC MIDV500

Generated frames, which training has not seen, are scored too.
"""

import sys
from collections.abc import Iterable

import numpy as np

from ldrdeploy.data import load_dataset, read_frame
from ldrdeploy.geometry import Points, jaccard, turns
from ldrdeploy.locate import Locator, load
from ldrdeploy.sample import scene

GENERATED_FRAMES = 1000

Labelled = tuple[np.ndarray, Points | None]


def score(locator: Locator, frames: Iterable[Labelled], rotation: int = 0) -> tuple[float, float]:
    """The mean Jaccard index, and the share of documents found with their corners in order."""
    scores, in_order = [], []
    for rgb, truth in frames:
        found = locator(rgb, rotation)
        scores.append(jaccard(truth, found.corners if found.present else None))
        if truth is not None:
            in_order.append(found.present and turns(truth, found.corners) == 0)
    return float(np.mean(scores)), float(np.mean(in_order))


def main(model: str, *datasets: str) -> None:
    locator = load(model)
    print("| Frames | Turned by | Jaccard | Corners in order |\n|---|---|---|---|")
    for path in datasets:
        dataset = load_dataset(path)
        for rotation in (0, 90, 180, 270):
            frames = ((read_frame(sample), sample.corners) for sample in dataset)
            mean, in_order = score(locator, frames, rotation)
            print(f"| {path} ({len(dataset)}) | {rotation} | {mean:.3f} | {in_order:.0%} |")
    for style in ("plain", "varied"):
        generators = (np.random.default_rng((3, index)) for index in range(GENERATED_FRAMES))
        mean, in_order = score(locator, (scene(rng, style)[:2] for rng in generators))
        print(f"| generated, {style} ({GENERATED_FRAMES}) | 0 | {mean:.3f} | {in_order:.0%} |")


if __name__ == "__main__":
    main(*sys.argv[1:])
