"""The stored accuracy figures that gates decide on and reports show.

Fields that have a default are missing from records of format 1.
"""

from typing import Literal

from pydantic import BaseModel

from ldrdeploy.core.outputs import Provenance
from ldrdeploy.core.subject import Subject
from ldrdeploy.records.verdict import FrameScore, Interval

NO_DOCUMENT = "no document"
"""The name of the row of `Accuracy.classes` that holds the empty frames."""

Frames = tuple[FrameScore, ...]


class Mistakes(BaseModel, frozen=True):
    """One kind of mistake, counted on the same frames for a subject and the float model."""

    frames: int
    float_frames: int
    excess: Interval
    """The subject's rate minus the float model's, in the class with the highest lower bound."""
    among: str = ""
    """The name of that class. It is empty if the figure is for all frames."""
    labelled: bool
    """Whether labels say what is right. Otherwise the float model does, and so never errs."""
    observed: float | None = None
    """The subject's rate minus the float model's, over all frames on which it could have erred."""
    chances: int = 0
    """The number of those frames."""
    worst: Frames = ()
    """Frames on which the subject errs and the float model does not."""


class ClassScore(BaseModel, frozen=True):
    name: str
    frames: int
    jaccard: float
    drop: Interval
    drift_mean: float | None
    drift_p99: float | None
    missed: int
    false: int


class WorstClass(BaseModel, frozen=True):
    """The class of documents whose interval lies furthest on the bad side."""

    name: str
    measured: Interval
    """The interval is widened to allow for the number of classes."""
    worst: Frames


class Figure(BaseModel, frozen=True):
    """A figure against the labels, which a limit can be set on."""

    measured: Interval
    frames: int
    """How many different pictures it is taken over."""
    worst: Frames = ()


class Accuracy(BaseModel, frozen=True):
    """One subject on one set of frames. The float model's has no drop and no drift."""

    subject: Subject
    provenance: Provenance
    engine: str
    metric: Literal["Jaccard", "mask IoU"]
    labelled: bool
    frames: int
    clips: int
    documents: int | None = None
    """The different pictures that show a document. `jaccard` and `drop` are means over these.

    Format 1 has None here, and took its means over all frames.
    """
    document_clips: int = 0
    empty: int = 0
    """The different pictures that show no document."""
    jaccard: Interval
    """The mean of `metric`."""
    drop: Interval
    drift_mean: float | None
    """Drift is in pixels of the model's input, wherever the float model sees a document."""
    drift_p99: float | None
    jitter: float | None = None
    """How far the corners move from one frame of a clip to the next, beyond the labels' own
    movement. It is the median, in pixels of the frame."""
    missed: int
    false: int
    can_reject: bool = True
    """Whether the model has any way to say that a frame holds no document."""
    not_finite: int
    mistakes: dict[str, Mistakes]
    """By gate: "presence", "false-finds", "class", "corner-order"."""
    threshold: float | None = None
    """The score that counts as a success in `figures`."""
    figures: dict[str, Figure] = {}
    """By name: "success_rate", "miss_rate", "false_finds", "wrong_classes", "corner_error" (the
    median, as a share of the document's diagonal) and "corner_error_p90"."""
    lost: Interval | None = None
    """The share of the documents that the float model finds and this subject does not."""
    classes: list[ClassScore]
    worst_class: WorstClass | None = None
    """For the float model this goes by the score, and for an artifact by the drop."""
    worst: list[FrameScore]
    """The frames with the float model's lowest scores, or with an artifact's largest drops."""
    broken: Frames = ()
    """Frames on which an output is NaN or infinite."""


class Regression(Interval, frozen=True):
    """The mean score lost against the baseline's artifact, on the frames with a document."""

    documents: int | None = None
    clips: int = 0
    baseline_jaccard: float | None = None
    baseline_missed: int = 0
    jaccard: float | None = None
    missed: int = 0
    worst_class: WorstClass | None = None
    worst: Frames = ()
    """The frames that lost most."""

    @property
    def loss(self) -> Interval:
        return Interval(value=self.value, low=self.low, high=self.high)


class Refinement(BaseModel, frozen=True):
    """What refining the corners does to one artifact's Jaccard index against the labels."""

    change: Regression
    """The loss against the same artifact without refinement, so a gain is negative."""
    worse: float
    """The share of the documents whose score falls by more than 0.01."""
    jitter_tracked: float | None = None
    """The jitter with the tracker on top of refinement, assuming 30 frames a second."""


LabelStart = Literal["own", "position", "anywhere", "ignored"]
"""Where labels start: at the document's own top left, at the image's top left (as those of upright
documents do too), wherever the annotator began, or wherever they like because the user said so."""


class Orientation(BaseModel, frozen=True):
    """How the float model's corner order compares with the labels', which Jaccard cannot see."""

    start: LabelStart
    share: Interval
    """The share of the found documents that agree on the commonest other order."""
    mirrored: bool
    """Whether that order runs round the document the other way. Otherwise it is turned."""
    corner_order: tuple[str, ...]
    """The value of --corner-order that would mend it."""
    elsewhere: float
    """The share of the found documents whose order is any but the labels'."""


class Diagnosis(BaseModel, frozen=True):
    """What the labels say about the model flags."""

    orientation: Orientation | None = None
    """None for a mask, which has no corner order, and where no document was found."""
    advice: str = ""
    """A sentence that names other flags, if any score clearly better."""
    gain: float = 0
    """By how much they do."""
    advised_orientation: Orientation | None = None
    """The orientation under those other flags."""


class Emulation(BaseModel, frozen=True):
    """One library under QEMU, compared with the library that was scored on the host."""

    subject: Subject
    """Its `device` is the name of the library's folder, such as "arm64-v8a"."""
    cpu: str
    expected: str
    """The instruction set that this CPU should choose."""
    ran: str = ""
    """The instruction set that did run; empty if none did."""
    frames: int = 0
    equal: bool = False
    fault: str = ""
    """Why none ran. Where that is empty too, QEMU is not installed."""
