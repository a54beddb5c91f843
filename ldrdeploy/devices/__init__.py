"""Devices: each runs a shipped artifact, and returns its outputs and raw timings."""

from importlib import import_module
from typing import TYPE_CHECKING

from ldrdeploy.core.errors import InputError

if TYPE_CHECKING:
    from ldrdeploy.devices.contract import Access, Device

_KINDS = {
    "local": ("LocalDevice", "local"),
    "adb": ("AdbDevice", "adb:SERIAL"),
    "ios": ("IosDevice", "ios:UDID"),
    "ssh": ("SshDevice", "ssh:HOST"),
    "qemu": ("QemuDevice", "qemu:CPU"),
}


def get_device(name: str, access: "Access | None" = None) -> "Device":
    """The device that `name` stands for. Nothing is contacted until it is claimed."""
    from ldrdeploy.devices.contract import Access

    kind, _, address = name.partition(":")
    if kind not in _KINDS or (name != "local" if kind == "local" else not address):
        forms = ", ".join(form for _, form in _KINDS.values())
        raise InputError(f"{name!r} is not a device; write one of {forms}.")
    device = getattr(import_module(f"ldrdeploy.devices.{kind}"), _KINDS[kind][0])
    return device(name, access or Access())
