"""Reading the user's frames, and parting those that calibrate from those that gate."""

from dataclasses import replace
from pathlib import Path

from ldrdeploy.core.errors import InputError
from ldrdeploy.data import Dataset, Traces, find_repeats, held_out, load_dataset, split
from ldrdeploy.pipeline.settings import Settings
from ldrdeploy.records.manifest import DataRecord


def read_data(settings: Settings) -> Dataset:
    if settings.data is None:
        raise InputError("--data is missing: name a label file, or a folder of labelled frames.")
    return find_repeats(load_dataset(Path(settings.data), labelled=not settings.no_labels))


def read_calibration(settings: Settings) -> Dataset:
    """The frames that `read_both` calibrates on, where none are needed to gate."""
    if settings.calibration is not None:
        dataset = load_dataset(Path(settings.calibration), labelled=False)
        # Repeats matter less here, and the quantizer has its own warning for them.
        return replace(find_repeats(dataset), notes=dataset.notes)
    if settings.data is None:
        raise InputError("Name frames to calibrate on, with --calibration; they need no labels.")
    return split(read_data(settings))[0]


def read_both(settings: Settings) -> tuple[Dataset, Dataset, tuple[str, ...]]:
    """The frames that calibrate, those that gate, and what the user should know of them."""
    data = read_data(settings)
    if settings.calibration is None:
        calibration, evaluation = split(data)
        note = (
            f"--data was split by clip: {len(calibration)} frames were used for calibration, and "
            f"the {len(evaluation)} frames of the other clips for the accuracy check."
        )
        return calibration, evaluation, (*data.notes, note)
    calibration = read_calibration(settings)
    evaluation = held_out(data, Traces.of(calibration))
    return calibration, evaluation, tuple(dict.fromkeys((*evaluation.notes, *calibration.notes)))


def describe(dataset: Dataset) -> DataRecord:
    clips = len({sample.clip for sample in dataset})
    return DataRecord(fingerprint=dataset.fingerprint(), frames=len(dataset), clips=clips)


def spread(dataset: Dataset, count: int) -> list[int]:
    """The indices of at most `count` frames, evenly spaced."""
    count = min(count, len(dataset))
    return [(2 * step + 1) * len(dataset) // (2 * count) for step in range(count)]
