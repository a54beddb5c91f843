"""Keeping times that were taken on a throttled device out of the results."""

from collections.abc import Callable
from typing import TypeVar

from ldrdeploy.core.errors import DeviceError
from ldrdeploy.devices.channel import pause
from ldrdeploy.devices.contract import Device
from ldrdeploy.records.devices import Condition

Measured = TypeVar("Measured")

COOLING_SECONDS = 90.0
"""How long a throttled device rests; twice more, if it is still throttled then."""
_TRIES = 3


def cool_down(device: Device) -> None:
    for rests in range(_TRIES + 1):
        condition = device.condition()
        if not condition.throttled:
            return
        if rests < _TRIES:
            device.tell(f"it is throttled ({_words(condition)}); cooling for {COOLING_SECONDS:g} s")
            pause(COOLING_SECONDS)
    raise DeviceError(
        f"{device.name}: it is still throttled by heat ({_words(condition)}) "
        f"after {_TRIES * COOLING_SECONDS:g} s of rest."
    )


def while_cool(device: Device, measure: Callable[[], Measured]) -> tuple[Measured, Condition]:
    """Measure on a device that is not throttled before or after, and give its condition after."""
    for _ in range(_TRIES):
        cool_down(device)
        measured = measure()
        if not (condition := device.condition()).throttled:
            return measured, condition
        device.notes.append("times that were taken as it began to throttle were discarded")
    raise DeviceError(
        f"{device.name}: heat throttled it ({_words(condition)}) in {_TRIES} measurements in a row."
    )


def _words(condition: Condition) -> str:
    celsius = "" if condition.celsius is None else f", {condition.celsius:.0f} \u00b0C"
    return f"thermal state {condition.thermal}{celsius}"
