"""Finding the devices that are within reach."""

import shutil
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from adbutils import AdbError

from ldrdeploy.core.errors import DeviceError, InputError
from ldrdeploy.devices import adb, get_device, qemu
from ldrdeploy.devices.contract import Access, Device
from ldrdeploy.devices.ios import xcode
from ldrdeploy.records.results import DeviceResults


def survey(names: Sequence[str], access: Access) -> tuple[list[DeviceResults], list[str]]:
    """Describe the named devices, or else all that can be found. Also return search errors."""
    failures: list[str] = []
    devices = [get_device(name, access) for name in names or _discover(access, failures)]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(_describe, devices)), failures


def _discover(access: Access, failures: list[str]) -> Iterator[str]:
    yield "local"
    try:
        yield from [f"adb:{found.serial}" for found in adb.Server(access).list()]
    except (AdbError, OSError) as error:
        failures.append(f"adb: {error}.")
    try:
        if shutil.which("xcrun"):
            yield from [f"ios:{found.udid}" for found in xcode.list_phones("ios")]
    except DeviceError as error:
        failures.append(str(error))
    emulated = (qemu.QemuDevice(f"qemu:{cpu}", access) for cpu in qemu.arm_cpus())
    yield from (device.name for device in emulated if qemu.emulator(device.abi))


def _describe(device: Device) -> DeviceResults:
    try:
        device.describe()
        return DeviceResults(name=device.name, info=device.info, condition=device.condition())
    except (DeviceError, InputError) as error:
        return DeviceResults(name=device.name, fault=str(error))
