"""The model's variants, and which of them each device runs."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache

from ldrdeploy.core.constraints import Constraints
from ldrdeploy.core.errors import InputError
from ldrdeploy.core.resources import TARGET_SOURCES

OLDEST_IOS = 15
"""The first version of iOS that can run an ML Program."""
_SKIPPED_IOS = range(19, 26)
"""These versions do not exist: from 26 on, Apple numbers its systems by the year."""


@dataclass(frozen=True)
class Variant:
    constraints: Constraints
    needs_ios: int


VARIANTS = {
    "int8": Variant(
        Constraints(activations="per_tensor", zero_points="symmetric", half_precision_scales=True),
        needs_ios=17,
    ),
    "int8-weights": Variant(
        Constraints(activations="float", half_precision_scales=True), needs_ios=16
    ),
    "fp16": Variant(Constraints(weights="float", activations="float"), needs_ios=OLDEST_IOS),
}


@dataclass(frozen=True)
class Profile:
    """One generation of devices; targets/ios/devices.toml explains the fields."""

    since: list[str]
    chip: str
    phones: list[str]
    variants: Mapping[str, int]

    def choices(self, min_ios: int) -> list[tuple[int, str]]:
        """The variants for this device as (lowest iOS version, variant), newest first.

        A variant is left out if a newer one already applies on `min_ios`.
        """
        ranked = sorted(((ios, name) for name, ios in self.variants.items()), reverse=True)
        later = sum(ios > min_ios for ios, _ in ranked)
        return ranked[: later + 1]


@cache
def device_profiles() -> list[Profile]:
    """The profiles, oldest first."""
    table = tomllib.loads((TARGET_SOURCES / "ios" / "devices.toml").read_text("utf-8"))
    return [Profile(**device) for device in table["device"]]


def shipped(min_ios: int) -> list[str]:
    """The variants that some device runs on `min_ios` or later."""
    if min_ios < OLDEST_IOS:
        raise InputError(
            f"--min-ios {min_ios} is too old: Core ML runs ML Programs from iOS {OLDEST_IOS} on."
        )
    if min_ios in _SKIPPED_IOS:
        raise InputError(f"--min-ios {min_ios} names no release: iOS 26 follows iOS 18.")
    wanted = {name for profile in device_profiles() for _, name in profile.choices(min_ios)}
    return [name for name in VARIANTS if name in wanted]


def choose(identifier: str, ios: int, min_ios: int) -> str:
    """The variant that the Swift package picks on a device such as "iPhone12,1"."""
    family, numbers = _parse(identifier)
    first, *others = device_profiles()
    reached = [
        profile
        for profile in others
        for name, since in map(_parse, profile.since)
        if name == family and since <= numbers
    ]
    choices = [first, *reached][-1].choices(min_ios)
    return next((name for since, name in choices if since <= ios), choices[-1][1])


def _parse(identifier: str) -> tuple[str, list[int]]:
    """For "iPad16,3", the family "iPad" and the numbers 16 and 3."""
    family = re.split(r"\d", identifier)[0]
    return family, [int(number) for number in re.findall(r"\d+", identifier)]


def macos_like(ios: int) -> int:
    """The macOS that has the same Core ML."""
    return ios - 3 if ios < _SKIPPED_IOS.start else ios
