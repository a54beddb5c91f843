"""The kinds of value that flags take."""

import math
import re
from pathlib import Path
from typing import Any

import click

EXISTING = click.Path(exists=True, path_type=Path)
EXISTING_FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)
NEW_PATH = click.Path(path_type=Path)


class Limit(click.FloatRange):
    """A range that also refuses NaN, which no measurement would ever exceed."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number", param, ctx)
        return number


class Size(click.ParamType):
    name = "WxH"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, tuple):
            return value
        match = re.fullmatch(r"\s*([1-9]\d*)\s*(?:[x,\u00d7]\s*([1-9]\d*)\s*)?", value.lower())
        if not match:
            self.fail(f"{value!r} is not a width and a height, such as 224x224", param, ctx)
        return int(match[1]), int(match[2] or match[1])


class Channels(click.ParamType):
    """One number for each colour, or one for all three."""

    name = "R,G,B"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if isinstance(value, tuple):
            return value
        words = value.strip("[]() ").replace(",", " ").split()
        numbers = tuple(Limit().convert(word, param, ctx) for word in words)
        if len(numbers) not in (1, 3):
            self.fail(f"{value!r} is not one number or three, such as 0.5,0.5,0.5", param, ctx)
        return numbers * (3 // len(numbers))
