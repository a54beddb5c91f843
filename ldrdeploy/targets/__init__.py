"""The targets. Each is imported only when it is asked for, since their libraries load slowly."""

from collections.abc import Iterable
from importlib import import_module
from typing import TYPE_CHECKING, cast

from ldrdeploy.core.errors import InputError

if TYPE_CHECKING:
    from ldrdeploy.targets.contract import Target

TARGETS = {
    "ios": "ldrdeploy.targets.ios",
    "android": "ldrdeploy.targets.android",
    "openvino": "ldrdeploy.targets.openvino",
    "linux": "ldrdeploy.targets.linux",
}
"""The module of each target, by its name. Nothing else lists the targets."""


def get_target(name: str) -> "Target":
    if name not in TARGETS:
        raise InputError(f"--target is {name!r}; choose from {', '.join(TARGETS)}.")
    return cast("Target", import_module(TARGETS[name]))


def chosen_targets(names: Iterable[str]) -> list[str]:
    """The named targets in their usual order, or all of them if none is named."""
    named = {name: get_target(name) for name in names}
    return [name for name in TARGETS if name in named or not named]
