"""The targets, each imported only when it is asked for, since their libraries load slowly."""

from importlib import import_module
from typing import TYPE_CHECKING, cast

if TYPE_CHECKING:
    from ldrdeploy.targets.contract import Target

TARGET_NAMES = ("ios", "android", "openvino", "linux")
LIBRARY_TARGETS = ("linux", "android")
"""Those that ship our own kernels."""


def get_target(name: str) -> "Target":
    return cast("Target", import_module(f"ldrdeploy.targets.{name}"))
