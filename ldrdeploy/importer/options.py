"""The facts about a model that its ONNX file does not hold, and that the user has to state."""

import math
import re
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast, get_args

from ldrdeploy.core.errors import InputError
from ldrdeploy.geometry import CORNER_NAMES

Triple = tuple[float, float, float]
Role = Literal["corners", "borders", "class", "mask", "heatmaps", "skip"]

NORMALIZATIONS: dict[str, tuple[Triple, Triple]] = {
    "unit": ((0.0, 0.0, 0.0), (255.0, 255.0, 255.0)),
    "symmetric": ((127.5, 127.5, 127.5), (127.5, 127.5, 127.5)),
    "imagenet": ((123.675, 116.28, 103.53), (58.395, 57.12, 57.375)),
    "raw": ((0.0, 0.0, 0.0), (1.0, 1.0, 1.0)),
}
"""Mean and standard deviation, in pixel values."""

CORNER_UNITS = ("fraction", "pixels", "symmetric")
"""Corners run from 0 to 1, from 0 to the input's width and height, or from -1 to 1."""


class Head(NamedTuple):
    """A run of output values, or of channels of output maps, that all have the same role."""

    role: Role
    width: int

    def __str__(self) -> str:
        return f"{self.role}:{self.width}"


@dataclass(frozen=True)
class ModelOptions:
    """The model flags. A wrong value raises `InputError`, which names the flag."""

    normalize: str = "unit"
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None
    """One value or three, in the model's channel order; either replaces `normalize`. They are
    fractions of 255, unless one of them is above 1."""
    bgr: bool = False
    corner_order: tuple[str, ...] = CORNER_NAMES
    """The order in which the model gives its corners."""
    size: tuple[int, int] | None = None
    """Width and height."""
    heads: str | None = None
    """What the outputs hold, in order, such as "corners:8,borders:192,class:2"."""
    corner_units: str | None = None
    """One of `CORNER_UNITS`. With None, the units are detected from the model's outputs."""

    def __post_init__(self) -> None:
        if self.normalize not in NORMALIZATIONS:
            raise InputError(
                f"--normalize is {self.normalize!r}; choose one of {', '.join(NORMALIZATIONS)}."
            )
        for flag, values in (("--mean", self.mean), ("--std", self.std)):
            if values is not None and not (
                len(values) in (1, 3) and all(map(math.isfinite, values))
            ):
                raise InputError(f"{flag} takes one number, or three: one for each channel.")
        if self.std and min(self.std) <= 0:
            raise InputError("--std must be above 0.")
        if sorted(self.corner_order) != sorted(CORNER_NAMES):
            raise InputError("--corner-order must name tl, bl, br and tr, each once.")
        if self.corner_units not in (None, *CORNER_UNITS):
            raise InputError(
                f"--corner-units is {self.corner_units!r}; choose one of {', '.join(CORNER_UNITS)}."
            )
        if self.size and min(self.size) < 1:
            raise InputError("--size needs a width and a height above 0, such as 224x224.")
        self.stated_heads()

    def pixel_statistics(self) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """(mean, std), three values each: the model reads (pixel - mean) / std."""
        if self.mean is None and self.std is None:
            return NORMALIZATIONS[self.normalize]
        mean, std = self.mean or (0.0,), self.std or (1.0,)
        unit = 1 if max(*mean, *std) > 1 else 255
        return (
            tuple(unit * value for value in (mean * 3)[:3]),
            tuple(unit * value for value in (std * 3)[:3]),
        )

    def stated_heads(self) -> list[Head] | None:
        if self.heads is None:
            return None
        return [_parse_head(entry) for entry in self.heads.lower().split(",")]


def _parse_head(entry: str) -> Head:
    match = re.fullmatch(rf"\s*({'|'.join(get_args(Role))})\s*:\s*([1-9]\d{{0,8}})\s*", entry)
    if not match:
        raise InputError(
            f"--heads has {entry!r}; each entry is corners, borders, class, mask, heatmaps or skip "
            "with a width, as in corners:8,borders:192,class:2."
        )
    return Head(cast(Role, match[1]), int(match[2]))
