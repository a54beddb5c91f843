"""The flags that several commands share. A group of flags arrives as one argument."""

import re
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import wraps
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from ldrdeploy.cli import configuration
from ldrdeploy.cli.values import (
    EXISTING,
    EXISTING_FOLDER,
    NEW_PATH,
    Channels,
    Limit,
    Share,
    Size,
    TargetName,
)
from ldrdeploy.records.limits import NEEDS, Limits, Need, refuse_unchecked, unmet_need

Command = Callable[..., Any]
Decorator = Callable[[Command], Command]

config = click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    is_eager=True,
    expose_value=False,
    callback=configuration.load,
    help=f"Settings to read, instead of ./{configuration.FILE_NAME}.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print JSON instead of text.")
data = click.option("--data", type=EXISTING, help="Labelled frames: a label file or a folder.")
no_labels = click.option(
    "--no-labels", is_flag=True, help="Take the float model's output as the truth."
)
labels_by_position = click.option(
    "--labels-by-position",
    is_flag=True,
    help="Labels start at the image's top left, and say nothing of a document's orientation.",
)
calibration = click.option(
    "--calibration",
    type=EXISTING,
    help="Frames to calibrate on; they need no labels. Without it, --data is split.",
)
resize = click.option(
    "--resize",
    help="As the model was trained: bilinear, nearest, area, bicubic, pillow-bilinear or "
    "pillow-bicubic.  [default: bilinear]",
)
targets = click.option(
    "--target",
    "targets",
    type=TargetName(),
    multiple=True,
    help="A target; repeat it for more.  [default: all]",
)
devices = click.option(
    "--device",
    "devices",
    multiple=True,
    help="local, adb:SERIAL, ios:UDID, ssh:HOST or qemu:CPU; repeat it for more.",
)
baseline = click.option("--baseline", type=EXISTING_FOLDER, help="A release to compare with.")
precision = click.option(
    "--precision",
    default="auto",
    show_default=True,
    help="auto keeps the fewest layers in float that meet --max-drop; or int8, float, or the "
    "layers to keep in float, with commas and * between.",
)
csv = click.option(
    "--csv",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write every frame's figures to this file.",
)
keep_intermediates = click.option(
    "--keep-intermediates",
    type=click.Path(file_okay=False, path_type=Path),
    help="Leave the TIR, LLVM IR and assembly of each kernel of android and linux in this folder.",
)
no_refine = click.option(
    "--no-refine", is_flag=True, help="Do not move the corners onto the edges in the whole frame."
)
no_cache = click.option("--no-cache", is_flag=True, help="Neither read nor write the stage cache.")


def out(default: str) -> Decorator:
    return click.option(
        "--out", type=NEW_PATH, default=default, show_default=True, help="The folder to write."
    )


def group(argument: str, build: Callable[..., Any], **flags: dict[str, Any]) -> Decorator:
    """Add `flags`, and pass the command `argument=build(the flags that have a value)`."""

    def decorate(command: Command) -> Command:
        @wraps(command)
        def collect(**values: Any) -> Any:
            own = {name: value for name in flags if (value := values.pop(name)) is not None}
            return command(**values, **{argument: build(**own)})

        for name, settings in reversed(flags.items()):
            keywords: dict[str, Any] = {"flag": f"--{name.replace('_', '-')}"} | settings
            click.option(keywords.pop("flag"), name, **keywords)(collect)
        return collect

    return decorate


def _model_options(**values: Any) -> Any:
    from ldrdeploy.importer.options import ModelOptions

    if "corner_order" in values:
        values["corner_order"] = tuple(re.findall(r"[^\s,;]+", values["corner_order"].lower()))
    if "normalize" in values:
        values["normalize"] = values["normalize"].lower()
        source = click.get_current_context().get_parameter_source
        if source("normalize") == ParameterSource.COMMANDLINE:
            for name in ("mean", "std"):
                if source(name) == ParameterSource.DEFAULT_MAP:
                    del values[name]
    return ModelOptions(**values)


def _limits(**values: float) -> Limits:
    ctx = click.get_current_context()
    overriding = typed(*values)
    per_device = {
        device: {name: value for name, value in table.items() if name not in overriding}
        for device, table in ctx.meta.get(configuration.DEVICE_TABLES, {}).items()
    }
    return Limits(**values, per_device=per_device)


def _packaging(**values: Any) -> Any:
    from ldrdeploy.core.packaging import Packaging

    return Packaging(**values)


model = group(
    "model_options",
    _model_options,
    normalize={"help": "unit (pixel / 255), symmetric, imagenet or raw.  [default: unit]"},
    mean={"type": Channels(), "help": "With --std, any other normalisation."},
    std={"type": Channels(), "help": "The model reads (pixel - mean) / std."},
    bgr={"flag": "--bgr/--rgb", "help": "Whether the model reads blue first.  [default: rgb]"},
    corner_order={"help": "As the model gives its corners.  [default: tl,bl,br,tr]"},
    corner_units={
        "type": click.Choice(["fraction", "pixels", "symmetric"], case_sensitive=False),
        "help": "Of the model's corners; symmetric is -1 to 1.  [default: found by probing]",
    },
    size={"type": Size(), "metavar": "WxH", "help": "The input size, where it is dynamic."},
    heads={"help": "What the outputs hold, such as corners:8,borders:192,class:2."},
)
_PACKAGING: dict[str, dict[str, Any]] = {
    "name": {"help": "Of classes, C symbols and files.  [default: LDRNet]"},
    "version": {"help": "Of the packages.  [default: 1.0.0]"},
    "java_package": {"help": "Of the Android classes.  [default: org.ldrdeploy.NAME]"},
    "min_ios": {"type": int, "help": "The oldest iOS to run on.  [default: 16]"},
}
packaging = group("packaging", _packaging, **_PACKAGING)
repackaging = group("changes", dict, **_PACKAGING)

_FLOOR, _CEILING, _GROWTH = Share(0, 1), Share(0, 1, slip=1), Share(-1, None, slip=1)
_LIMITS = {
    "max_drop": (_CEILING, "Mean Jaccard that an artifact may lose against the float model."),
    "min_jaccard": (_FLOOR, "The float model's floor."),
    "max_regression": (_CEILING, "Mean Jaccard that may be lost against --baseline."),
    "max_slowdown": (
        _GROWTH,
        "Growth of the median latency over --baseline's, such as 5%; needs --device. "
        "A negative one demands a speed-up.",
    ),
    "max_latency_ms": (Limit(0), "The ceiling of the 90th percentile; needs --device."),
    "max_size_growth": (_GROWTH, "Growth of a target's files over --baseline's, such as 10%."),
    "jaccard_threshold": (_FLOOR, "The score from which a frame counts as a success."),
    "min_success_rate": (_FLOOR, "The share of documents that must be a success."),
    "max_corner_error": (_CEILING, "The median corner error, as a share of the diagonal."),
    "max_corner_error_p90": (_CEILING, "The same for the 90th percentile."),
    "max_miss_rate": (_CEILING, "The share of documents that may be missed."),
    "max_false_finds": (_CEILING, "The share of empty frames in which a document may be found."),
    "max_wrong_classes": (_CEILING, "The share of documents that may get the wrong class."),
}


def limits(*names: str) -> Decorator:
    """The flags of these fields of `Limits`, by default of all."""
    flags = {
        name: {"type": kind, "default": getattr(Limits, name), "show_default": True, "help": text}
        for name, (kind, text) in _LIMITS.items()
        if name in names or not names
    }
    return group("limits", _limits, **flags)


def typed(*names: str) -> list[str]:
    """Return those of the named parameters that were typed on the command line."""
    source = click.get_current_context().get_parameter_source
    return [name for name in names if source(name) == ParameterSource.COMMANDLINE]


def checkable(given: Limits, lacking: Collection[Need]) -> Limits:
    """`given`, once it is known that a run which lacks these things checks every typed limit.

    One configuration file serves many commands, so its limits may wait for the command that has
    frames or a baseline. The user is told of each that does.
    """
    from ldrdeploy.core.progress import say

    refuse_unchecked(typed(*NEEDS), lacking)
    waiting = {need for need in lacking if need in ("data", "baseline")}
    for name in given.changed:
        if cause := unmet_need(name, waiting):
            say(f"A limit in the configuration is not checked in this run: {cause}", "yellow")
            given = replace(given, **{name: getattr(Limits, name)})
    refuse_unchecked(given.changed, lacking)
    return given


def refuse_changes(path: Path, model_options: Any, resize: str | None = None) -> None:
    """If `path` is a release, refuse typed model flags that differ from those it was made with."""
    from ldrdeploy.core.files import is_release
    from ldrdeploy.records.release import Release

    if is_release(path):
        Release.open(path).require_options(model_options, resize, typed(*vars(model_options)))
