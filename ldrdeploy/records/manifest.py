"""`manifest.json`: what went into a release, what came out, and how it was judged."""

from typing import Any, Literal

from pydantic import BaseModel, model_validator

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.packaging import Packaging
from ldrdeploy.core.subject import Subject
from ldrdeploy.records.accuracy import Accuracy, Diagnosis, Emulation, Refinement, Regression
from ldrdeploy.records.limits import Limits
from ldrdeploy.records.results import ReleaseRecord
from ldrdeploy.records.verdict import Status, Verdict

FORMAT = 2

Stage = Literal["optimize", "calibrate", "compile", "release"]


class ModelRecord(BaseModel, frozen=True):
    name: str
    """The source file's name, without its folder."""
    sha256: str
    kind: Literal["corners", "mask"]
    size: tuple[int, int]
    """The input's width and height."""
    class_heads: tuple[int, ...] = ()
    options: dict[str, Any] = {}
    """The model flags that it was imported with."""
    facts: dict[str, str] = {}
    """What was recognised and pruned, by heading."""


class DataRecord(BaseModel, frozen=True):
    fingerprint: str
    frames: int
    clips: int


class RaisedLayer(BaseModel, frozen=True):
    """A layer kept in float, to meet --max-drop or by --precision."""

    name: str
    error_share: float
    """The share of the all-INT8 model's squared error that keeping it in float removed."""
    work_share: float
    """Its share of the model's multiply-adds."""


class Variant(BaseModel, frozen=True):
    """One quantized model inside a target's artifact."""

    graph: str
    """The saved model that it was compiled from, relative to the release."""
    constraints: Constraints
    raised: tuple[RaisedLayer, ...] = ()
    raised_time: float | None = None
    """This variant's time on the host, as a multiple of its time with every layer in INT8."""
    float_time: float | None = None
    """This variant's time on the host, as a multiple of its time with every layer in float."""


class FileRecord(BaseModel, frozen=True):
    sha256: str
    bytes: int


class Manifest(BaseModel, frozen=True):
    tool: Literal["ldrdeploy"] = "ldrdeploy"
    format: int = FORMAT
    sha256: str = ""
    """The hash of this file, taken while this field was empty."""
    stage: Stage = "release"
    """The last stage that ran. Only "release" has passed through the gates."""
    verdict: Verdict = Verdict()
    model: ModelRecord
    resize: str = "bilinear"
    packaging: Packaging = Packaging()
    limits: Limits = Limits()
    precision: str = "auto"
    labels_by_position: bool = False
    targets: dict[str, dict[str, Variant]] = {}
    calibration: DataRecord | None = None
    evaluation: DataRecord | None = None
    notes: tuple[str, ...] = ()
    """What was resolved or noticed in the data and the model's flags."""
    accuracy: tuple[Accuracy, ...] = ()
    requested: tuple[Subject, ...] = ()
    """The subjects whose accuracy the request calls for."""
    diagnosis: Diagnosis = Diagnosis()
    faults: dict[str, list[str]] = {}
    """What inspecting each target's files found."""
    emulations: tuple[Emulation, ...] = ()
    refinements: dict[Subject, Refinement] = {}
    baseline: ReleaseRecord | None = None
    regressions: dict[Subject, Regression] = {}
    versions: dict[str, str] = {}
    files: dict[str, FileRecord] = {}
    """Every file but the manifest, by its path in the release."""
    calibration_keys: tuple[str, ...] = ()
    """Hashes of the frames that calibrated, so that no later gate uses them."""

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, stored: Any) -> Any:
        """The artifacts of format 1 do not refine."""
        if stored.get("format") == 1 and isinstance(stored.get("packaging"), dict):
            return stored | {"packaging": stored["packaging"] | {"refine": False}}
        return stored

    @property
    def passed(self) -> bool:
        return self.stage == "release" and self.verdict.status == Status.PASS

    @property
    def word(self) -> str:
        return self.verdict.status.word if self.stage == "release" else "UNGATED"
