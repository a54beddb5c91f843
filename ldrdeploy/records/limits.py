"""The limits that gates hold a release to, and what it takes to check each."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from ldrdeploy.core.errors import InputError

Need = Literal["data", "labels", "baseline", "device"]

MAX_EXCESS = 0.01
"""An artifact that errs on this much more of the frames than the float model never passes."""

DEVICE_LIMITS = ("max_drop", "max_regression", "max_slowdown", "max_latency_ms", "max_size_growth")
FIGURE_LIMITS = (
    *("min_success_rate", "max_corner_error", "max_corner_error_p90"),
    *("max_miss_rate", "max_false_finds", "max_wrong_classes"),
)
"""Each holds the entry of `Accuracy.figures` whose name follows its "min_" or "max_"."""

NEEDS: dict[str, tuple[Need, ...]] = {
    "max_drop": ("data",),
    "min_jaccard": ("data", "labels"),
    "max_regression": ("baseline", "data", "labels"),
    "max_slowdown": ("baseline", "device"),
    "max_latency_ms": ("device",),
    "max_size_growth": ("baseline",),
    **dict.fromkeys(("jaccard_threshold", *FIGURE_LIMITS), ("data", "labels")),
}
_NEEDED: dict[Need, str] = {
    "data": "frames to be checked on, from --data",
    "labels": "labels, so it cannot be checked with --no-labels",
    "baseline": "--baseline, a release to compare with",
    "device": "a --device to measure on, such as local",
}


@dataclass(frozen=True)
class Limits:
    """Shares and growths are fractions: 0.05 is 5%. A limit of None is not checked."""

    max_drop: float = 0.005
    """Mean Jaccard lost against the float model."""
    min_jaccard: float = 0.7
    """The lowest mean Jaccard that the float model may have."""
    max_regression: float = 0.005
    """Mean Jaccard lost against the baseline release."""
    max_slowdown: float = 0.05
    """Growth of the median latency over the baseline's. A negative one demands a speed-up."""
    max_latency_ms: float | None = None
    """The highest 90th percentile of latency that is allowed."""
    max_size_growth: float = 0.10
    """Growth of a target's files over the baseline's."""
    per_device: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    jaccard_threshold: float = 0.945
    """The score from which a frame counts as a success."""
    min_success_rate: float | None = None
    max_corner_error: float | None = None
    """The median distance from the labelled corners, as a share of the document's diagonal."""
    max_corner_error_p90: float | None = None
    max_miss_rate: float | None = None
    """The share of documents that are not found."""
    max_false_finds: float | None = None
    """The share of empty frames in which a document is found."""
    max_wrong_classes: float | None = None
    """The share of found documents that get another class than their label's."""

    def for_device(self, device: str) -> "Limits":
        """A device's limits. Its own override those of its kind, which override the rest."""
        kind = device.partition(":")[0]
        own: dict[str, Any] = {**self.per_device.get(kind, {}), **self.per_device.get(device, {})}
        return replace(self, **own, per_device={})

    @property
    def changed(self) -> list[str]:
        """The names of the limits that differ from their defaults."""
        return [name for name in NEEDS if getattr(self, name) != getattr(Limits, name)]


def gate_name(limit: str) -> str:
    """A limit's name as its flag and its check spell it."""
    return limit.replace("_", "-")


def lacks(**given: object) -> set[Need]:
    """Those of the named needs whose values are empty or false."""
    return {need for need in _NEEDED if not given.get(need, True)}


def unmet_need(limit: str, lacking: Collection[Need]) -> str:
    """Why `limit` cannot be checked in a run that lacks these things; empty if it can be."""
    unmet = [need for need in NEEDS[limit] if need in lacking]
    return f"--{gate_name(limit)} needs {_NEEDED[unmet[0]]}." if unmet else ""


def refuse_unchecked(limits: Iterable[str], lacking: Collection[Need]) -> None:
    """A limit that the user asks for is checked, or else the run is refused."""
    for limit in limits:
        if cause := unmet_need(limit, lacking):
            raise InputError(cause)
