"""Users' frames and labels: reading, splitting, decoding and resizing."""

from ldrdeploy.data.dataset import Dataset, Sample
from ldrdeploy.data.loading import load_dataset
from ldrdeploy.data.partition import held_out, split
from ldrdeploy.data.stream import Frame, frames, read_frame

__all__ = [
    "Dataset",
    "Frame",
    "Sample",
    "frames",
    "held_out",
    "load_dataset",
    "read_frame",
    "split",
]
