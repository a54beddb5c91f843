"""Reading the user's frames, and parting those that calibrate from those that gate."""

from pathlib import Path

from ldrdeploy.data import Dataset, held_out, load_dataset, split
from ldrdeploy.errors import DataError, InputError
from ldrdeploy.pipeline.manifest import DataRecord
from ldrdeploy.pipeline.settings import Settings


def read_data(settings: Settings) -> Dataset:
    if settings.data is None:
        raise InputError("--data is missing: name a label file, or a folder of labelled frames.")
    return load_dataset(Path(settings.data), labelled=not settings.no_labels)


def read_calibration(settings: Settings) -> Dataset:
    """The frames that `read_both` calibrates on, where none are needed to gate."""
    if settings.calibration is not None:
        return load_dataset(Path(settings.calibration), labelled=False)
    if settings.data is None:
        raise InputError("Name frames to calibrate on, with --calibration; they need no labels.")
    return split(read_data(settings))[0]


def read_both(settings: Settings) -> tuple[Dataset, Dataset, tuple[str, ...]]:
    """The frames that calibrate, those that gate, and what the user should know of them."""
    data = read_data(settings)
    if settings.calibration is None:
        calibration, evaluation = split(data)
        note = f"--data was split by clip: {len(calibration)} frames calibrate, and the other "
        return calibration, evaluation, (*data.notes, f"{note}clips' {len(evaluation)} gate.")
    calibration = read_calibration(settings)
    evaluation = held_out(data, calibration)
    notes = (*data.notes, *calibration.notes, *left_out(data, evaluation, "--calibration"))
    return calibration, evaluation, tuple(dict.fromkeys(notes))


def left_out(data: Dataset, remaining: Dataset, calibration: str) -> tuple[str, ...]:
    """A note on the frames of `data` that may not gate, since their clips calibrated."""
    if not remaining:
        raise DataError(
            f"Every frame of --data belongs to a clip that {calibration} has frames of, and frames "
            "that calibrate never gate. Use other frames for one of the two."
        )
    if count := len(data) - len(remaining):
        return (f"{count} frames were left out, since {calibration} has frames of their clips.",)
    return ()


def describe(dataset: Dataset) -> DataRecord:
    clips = len({sample.clip for sample in dataset})
    return DataRecord(fingerprint=dataset.fingerprint(), frames=len(dataset), clips=clips)


def spread(dataset: Dataset, count: int) -> list[int]:
    """The indices of at most `count` frames, evenly spaced."""
    count = min(count, len(dataset))
    return [(2 * step + 1) * len(dataset) // (2 * count) for step in range(count)]
