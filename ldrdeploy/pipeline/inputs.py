"""Reading and checking what the user gives: the model, the frames, and places to write to."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from pydantic_core import to_jsonable_python

from ldrdeploy.core.cache import Cache
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.files import check_file
from ldrdeploy.core.versions import tool_versions
from ldrdeploy.data import Dataset, Traces, find_repeats, held_out, load_dataset, split
from ldrdeploy.data.resize import check_method
from ldrdeploy.importer import ImportedModel, ModelOptions, import_model
from ldrdeploy.records.manifest import DataRecord, Manifest, ModelRecord, Stage
from ldrdeploy.targets.contract import BuildAids

AnyPath = Path | str


def read_model(
    path: AnyPath, options: ModelOptions | None, stage: Stage, resize: str | None = None
) -> tuple[ImportedModel, Manifest]:
    """The imported model, and the manifest that begins with it."""
    check_method(resize := resize or "bilinear")
    imported = import_model(Path(path), options or ModelOptions())
    graph, summary = imported.graph, imported.summary
    model = ModelRecord(
        name=Path(path).name,
        sha256=summary.sha256,
        kind=summary.kind,
        size=(graph.input.shape.width, graph.input.shape.height),
        class_heads=graph.class_heads,
        options=to_jsonable_python(imported.options),
        facts=dict(summary.rows()),
    )
    return imported, Manifest(stage=stage, model=model, resize=resize, versions=tool_versions())


def read_data(data: AnyPath | None, no_labels: bool) -> Dataset:
    if data is None:
        raise InputError("--data is missing: name a label file, or a folder of labelled frames.")
    return find_repeats(load_dataset(Path(data), labelled=not no_labels))


def read_calibration(calibration: AnyPath) -> Dataset:
    dataset = load_dataset(Path(calibration), labelled=False)
    # Repeats matter less here, and the quantizer has its own warning for them.
    return replace(find_repeats(dataset), notes=dataset.notes)


def part_frames(data: Dataset, calibration: AnyPath | None) -> tuple[Dataset, Dataset]:
    """The frames that calibrate, and those that gate. Their notes say how they were parted."""
    if calibration is not None:
        calibrating = read_calibration(calibration)
        return calibrating, held_out(data, Traces.of(calibrating))
    calibrating, gating = split(data)
    note = (
        f"--data was split by clip: {len(calibrating)} frames were used for calibration, and "
        f"the {len(gating)} frames of the other clips for the accuracy check."
    )
    return calibrating, replace(gating, notes=(*data.notes, note))


def describe(dataset: Dataset) -> DataRecord:
    clips = len({sample.clip for sample in dataset})
    return DataRecord(fingerprint=dataset.fingerprint(), frames=len(dataset), clips=clips)


def check_extra_file(
    path: AnyPath | None, out: AnyPath | None, inputs: Iterable[AnyPath | None]
) -> None:
    """Make sure, before any long work, that a file beside the release `out` can be written."""
    if path is None:
        return
    if out and Path(path).resolve().is_relative_to(Path(out).resolve()):
        raise InputError(f"{path} would be in the release, which never changes.")
    check_file(Path(path), map(Path, filter(None, inputs)))


def build_aids(no_cache: bool, keep: AnyPath | None, out: AnyPath) -> BuildAids:
    if keep is None:
        return BuildAids(Cache(not no_cache))
    if Path(keep).exists() and (not Path(keep).is_dir() or any(Path(keep).iterdir())):
        raise InputError(f"--keep-intermediates {keep} is in use; name a new or empty folder.")
    check_extra_file(Path(keep, "kernel"), out, ())
    return BuildAids(Cache(not no_cache), Path(keep).absolute())
