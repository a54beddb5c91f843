"""Everything that a user can ask of the pipeline. The fields mirror the command line's flags."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from ldrdeploy.core.errors import InputError
from ldrdeploy.core.files import check_file
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.versions import tool_versions
from ldrdeploy.data.resize import METHODS
from ldrdeploy.devices.contract import Access
from ldrdeploy.importer.options import ModelOptions
from ldrdeploy.records.limits import Limits, Need, lacks
from ldrdeploy.records.manifest import Manifest, ModelRecord, Stage
from ldrdeploy.targets import TARGET_NAMES


@dataclass(frozen=True, kw_only=True)
class Settings:
    data: Path | str | None = None
    calibration: Path | str | None = None
    no_labels: bool = False
    labels_by_position: bool = False
    resize: str | None = None
    """By default bilinear, or what an earlier stage was made for."""
    model_options: ModelOptions = field(default_factory=ModelOptions)
    targets: Sequence[str] = ()
    """Empty for all."""
    precision: str = "auto"
    packaging: Packaging = field(default_factory=Packaging)
    limits: Limits = field(default_factory=Limits)
    devices: Sequence[str] = ()
    access: Access = field(default_factory=Access)
    baseline: Path | str | None = None
    no_cache: bool = False
    csv: Path | str | None = None
    """Where to write every frame's figures."""

    def __post_init__(self) -> None:
        for flag, value, known in (
            ("--resize", self.resize_method, METHODS),
            *(("--target", target, TARGET_NAMES) for target in self.targets),
        ):
            if value not in known:
                raise InputError(f"{flag} is {value!r}; choose from {', '.join(known)}.")

    @property
    def resize_method(self) -> str:
        return self.resize or "bilinear"

    @property
    def lacking(self) -> set[Need]:
        """What some limits need, and these settings do not give."""
        return lacks(labels=not self.no_labels, baseline=self.baseline, device=self.devices)

    def check_csv(self, model: Path | str, out: Path | str | None = None) -> None:
        """Make sure, before any long work, that the table of frames can be written."""
        if self.csv is None:
            return
        if out and Path(self.csv).resolve().is_relative_to(Path(out).resolve()):
            raise InputError(f"--csv {self.csv} would be in the release, which never changes.")
        check_file(Path(self.csv), map(Path, filter(None, (model, self.data, self.calibration))))

    @property
    def chosen_targets(self) -> list[str]:
        return [name for name in TARGET_NAMES if name in self.targets or not self.targets]

    def manifest(self, model: ModelRecord, stage: Stage) -> Manifest:
        """The record of these settings, to which the stages add."""
        return Manifest(
            stage=stage,
            model=model,
            resize=self.resize_method,
            packaging=self.packaging,
            limits=self.limits,
            precision=self.precision,
            labels_by_position=self.labels_by_position,
            versions=tool_versions(),
        )
