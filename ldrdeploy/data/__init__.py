"""Users' frames and labels: reading, splitting, decoding and resizing."""

from ldrdeploy.data.dataset import Dataset, Sample
from ldrdeploy.data.loading import load_dataset
from ldrdeploy.data.partition import Traces, held_out, split
from ldrdeploy.data.repeats import find_repeats
from ldrdeploy.data.stream import Frame, frames, read_frame

__all__ = [
    "Dataset",
    "Frame",
    "Sample",
    "Traces",
    "find_repeats",
    "frames",
    "held_out",
    "load_dataset",
    "read_frame",
    "split",
]
