"""The kinds of value that flags take."""

import math
import re
from decimal import Decimal
from pathlib import Path
from typing import Any

import click

from ldrdeploy.targets import TARGETS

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


class Share(Limit):
    """A fraction, which may be typed as a percentage: 0.05 or 5%.

    From `slip` upwards a bare number is refused. Whoever types 10 means 10%, not 1000%.
    """

    name = "share"

    def __init__(self, low: float, high: float | None, slip: float = math.inf) -> None:
        super().__init__(low, high, min_open=low < 0)
        self._slip = slip

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not isinstance(value, str):  # A default, or a setting that has been read already.
            return super().convert(value, param, ctx)
        text = value.strip().replace("\u2212", "-")
        number = Limit().convert(text.removesuffix("%").strip(), param, ctx)
        if text.endswith("%"):
            return super().convert(float(Decimal(str(number)) / 100), param, ctx)
        if abs(number) >= self._slip or (self.max is not None and number > self.max):
            self.fail(
                f"{text} would mean {100 * number:g}%. For {number:g} percent, write {text}% or "
                f"{number / 100:g}",
                param,
                ctx,
            )
        return super().convert(number, param, ctx)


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


class TargetName(click.ParamType):
    """One of the targets that are listed at the time when the command runs."""

    name = "target"

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return f"[{'|'.join(TARGETS)}]"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return click.Choice(list(TARGETS), case_sensitive=False).convert(value, param, ctx)
