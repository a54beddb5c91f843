"""The stored accuracy figures that gates decide on and reports show."""

from typing import Literal

from pydantic import BaseModel

from ldrdeploy.gates.verdict import Interval
from ldrdeploy.targets.contract import Provenance

FLOAT = "float"
"""The subject that every artifact is compared with."""

Quad = list[tuple[float, float]]


class Mistakes(BaseModel, frozen=True):
    """One kind of mistake, counted on the same frames for a subject and the float model."""

    frames: int
    float_frames: int
    excess: Interval
    """The subject's rate less the float model's, in the class where it is surely highest."""
    among: str = ""
    """That class; empty for all frames."""
    labelled: bool
    """Whether labels say what is right. Otherwise the float model does, and so never errs."""


class ClassScore(BaseModel, frozen=True):
    name: str
    frames: int
    jaccard: float
    drop: Interval
    drift_mean: float | None
    drift_p99: float | None
    missed: int
    false: int


class FrameScore(BaseModel, frozen=True):
    name: str
    size: tuple[int, int]
    jaccard: float
    drop: float
    truth: Quad | None
    """In fractions of the frame, like `predicted`."""
    predicted: Quad | None


class Accuracy(BaseModel, frozen=True):
    """One subject on one set of frames. The float model's has no drop and no drift."""

    subject: str
    """Such as "float", "android/int8" or "android/int8 on adb:SERIAL"."""
    provenance: Provenance
    engine: str
    metric: Literal["Jaccard", "mask IoU"]
    labelled: bool
    frames: int
    clips: int
    jaccard: Interval
    """The mean of `metric`."""
    drop: Interval
    drift_mean: float | None
    """In pixels of the model's input, where the float model sees a document."""
    drift_p99: float | None
    missed: int
    false: int
    not_finite: int
    mistakes: dict[str, Mistakes]
    """By gate: "presence", "class", "corner-order"."""
    classes: list[ClassScore]
    worst: list[FrameScore]
    """The float model's lowest scores; an artifact's largest drops."""
