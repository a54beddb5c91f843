"""What to measure."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Literal

from ldrdeploy.devices.contract import Artifact
from ldrdeploy.measure.artifacts import artifact
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.release import Release
from ldrdeploy.records.results import Mode

if TYPE_CHECKING:
    from ldrdeploy.data import Dataset


@dataclass(frozen=True)
class Plan:
    command: Literal["bench", "gate"]
    release: Release
    baseline: Release | None = None
    dataset: "Dataset | None" = None
    limits: Limits = field(default_factory=Limits)
    targets: tuple[str, ...] = ()
    """Empty for all that the release has."""
    modes: tuple[Mode, ...] = ("burst",)
    sustained_seconds: float = 60
    threads: int = 1
    instruction_set: str = ""
    quick: bool = False
    """One process in the gated placement, and no profile."""

    @cached_property
    def artifacts(self) -> list[Artifact]:
        subjects = self.release.subjects
        chosen = [one for one in subjects if one[0] in self.targets or not self.targets]
        return [artifact(self.release, *one) for one in chosen]

    @cached_property
    def baselines(self) -> dict[str, Artifact]:
        """By subject, where the baseline has the same one."""
        if not self.baseline:
            return {}
        return {
            one.subject: replace(artifact(self.baseline, one.target, one.variant), role="baseline")
            for one in self.artifacts
            if (one.target, one.variant) in self.baseline.subjects
        }
