"""The geometry of the page's charts, in the pixels of their SVG."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ldrdeploy.records.results import Timing
from ldrdeploy.report.compare.table import Row

WIDTH, HEIGHT, LANE = 1040, 300, 46
_LEFT, _RIGHT, _TOP, _BOTTOM = 64, WIDTH - 30, 14, HEIGHT - 40
_BINS = 240


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    start: float
    end: float
    log: bool = False

    @classmethod
    def around(cls, values: ArrayLike, start: float, end: float, log: bool = False) -> "Axis":
        low, high = float(np.min(values)), float(np.max(values))
        if log:
            return cls(low / 1.15, high * 1.15, start, end, log)
        margin = max((high - low) * 0.12, 5e-4)
        return cls(low - margin, high + margin, start, end)

    def __call__(self, value: Any) -> Any:
        scale = np.log if self.log else np.asarray
        share = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return np.round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        """The position and the label of each tick."""
        if self.log and self.high > 6 * self.low:
            values = np.outer(10.0 ** np.arange(-4, 6), (1, 2, 5)).ravel()
        else:
            rough = (self.high - self.low) / 7
            steps = 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10])
            step = steps[steps >= rough][0]
            values = step * np.arange(self.low // step, self.high // step + 1)
        return [(self(one), f"{one:.6g}") for one in values if self.low <= one <= self.high]


def distributions(rows: Sequence[Row]) -> dict[str, Any] | None:
    """A strip for each row, with its histogram and percentiles."""
    timed = [(row, row.timing.milliseconds) for row in rows if row.timing]
    if not timed:
        return None
    x = Axis.around([np.percentile(ms, (0, 99)) for _, ms in timed], 10, _RIGHT, log=True)
    edges = np.geomspace(x.low, x.high, _BINS + 1)
    lanes = []
    for index, (row, milliseconds) in enumerate(timed):
        floor, counts = LANE * (index + 1), np.histogram(milliseconds, edges)[0]
        heights = np.repeat(floor - (LANE - 22) * counts / counts.max(), 2)
        outline = _points(np.repeat(x(edges), 2), [floor, *heights, floor])
        marks = x(np.percentile(milliseconds, (50, 90, 99)))
        lanes.append({"row": row, "floor": floor, "outline": outline, "marks": marks})
    return {"x": x, "lanes": lanes, "height": LANE * len(lanes) + 44}


def sustained(rows: Sequence[Row]) -> dict[str, Any] | None:
    curves = [(row, row.timing.curve) for row in rows if row.timing and row.timing.curve]
    if not curves:
        return None
    moments = [moment for _, curve in curves for moment in curve]
    x = Axis(0, max(one.seconds for one in moments), _LEFT, _RIGHT)
    y = Axis(0, 1.1 * max(one.median_ms for one in moments), _BOTTOM, _TOP)
    lines = []
    for row, curve in curves:
        xs, ys = x([one.seconds for one in curve]), y([one.median_ms for one in curve])
        hot = [(xs[i], ys[i]) for i, one in enumerate(curve) if one.condition.throttled]
        lines.append({"row": row, "points": _points(xs, ys), "hot": hot, "end": (xs[-1], ys[-1])})
    return {"x": x, "y": y, "lines": lines}


def accuracy_against_latency(rows: Sequence[Row]) -> dict[str, Any] | None:
    scored = [
        (row, _median(row.timing), row.score)
        for row in rows
        if row.timing and row.timing.mode == "burst" and row.score is not None
    ]
    if not scored:
        return None
    x = Axis.around([time for _, time, _ in scored], _LEFT, _RIGHT, log=True)
    y = Axis.around([score for _, _, score in scored], _BOTTOM, _TOP)
    return {"x": x, "y": y, "dots": [(row, x(time), y(score)) for row, time, score in scored]}


def _median(timing: Timing) -> float:
    return float(np.median(timing.milliseconds))


def _points(xs: Any, ys: Any) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
