"""The limits that gates hold a release to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

DEVICE_LIMITS = ("max_drop", "max_regression", "max_slowdown", "max_latency_ms", "max_size_growth")


@dataclass(frozen=True)
class Limits:
    max_drop: float = 0.005
    """Mean Jaccard lost against the float model."""
    min_jaccard: float = 0.7
    """The float model's floor."""
    max_regression: float = 0.005
    """Mean Jaccard lost against the baseline release."""
    max_slowdown: float = 0.05
    """Growth of the median latency over the baseline's, as a fraction."""
    max_latency_ms: float | None = None
    """The ceiling of the 90th percentile."""
    max_size_growth: float = 0.10
    """Growth of a target's files over the baseline's, as a fraction."""
    per_device: Mapping[str, Mapping[str, float]] = field(default_factory=dict)

    def for_device(self, device: str) -> "Limits":
        """These limits, under those of the device's kind ("adb"), under the device's own."""
        kind = device.partition(":")[0]
        own: dict[str, Any] = {**self.per_device.get(kind, {}), **self.per_device.get(device, {})}
        return replace(self, **own, per_device={})
