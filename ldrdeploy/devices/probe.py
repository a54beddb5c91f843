"""Asks a shell on Android, Linux or macOS what it runs on, and how warm that is.

Each script tries every system's sources, and those that a system lacks print nothing.
"""

import re
from collections import defaultdict

from ldrdeploy.records.devices import Condition, DeviceInfo, Placement

_CPUS = "/sys/devices/system/cpu/cpu[0-9]*"
INFO_SCRIPT = (
    '{ echo "machine: $(uname -m)"; echo "kernel: $(uname -sr)"; '
    "cat /proc/cpuinfo /proc/self/status /etc/os-release; "
    f"grep -H . {_CPUS}/cpufreq/cpuinfo_max_freq {_CPUS}/cpu_capacity; "
    'echo "board: $(cat /proc/device-tree/model /sys/class/dmi/id/product_name)"; '
    "sysctl machdep.cpu.brand_string hw.model kern.osproductversion; "
    "getprop | grep '^.ro[.]'; true; } 2>/dev/null"
)
CONDITION_SCRIPT = (
    "{ dumpsys thermalservice; dumpsys battery; vcgencmd get_throttled; pmset -g therm; "
    "cd /sys/class/thermal && grep -H . thermal_zone*/temp cooling_device*/type "
    "cooling_device*/cur_state; true; } 2>/dev/null"
)

_ABIS = {"arm64-v8a": "aarch64", "arm64": "aarch64", "armeabi-v7a": "armv7", "armv7l": "armv7"}
_FEATURES = ("neon", "asimd", "asimddp", "i8mm", "sse4_1", "avx2", "avx_vnni", "avx512_vnni")
_CORES = {
    **{0xC07: "A7", 0xD03: "A53", 0xD04: "A35", 0xD05: "A55", 0xD07: "A57", 0xD08: "A72"},
    **{0xD09: "A73", 0xD0A: "A75", 0xD0B: "A76", 0xD0D: "A77", 0xD41: "A78", 0xD44: "X1"},
    **{0xD46: "A510", 0xD47: "A710", 0xD48: "X2", 0xD4D: "A715", 0xD4E: "X3", 0xD80: "A520"},
    **{0xD81: "A720", 0xD82: "X4", 0xD85: "X925", 0xD87: "A725"},
}
_ANDROID_THERMAL = ("none", "light", "moderate", "severe", "critical", "emergency", "shutdown")
_SAME_CLUSTER = 0.9
"""Cores of one kind can differ a little in top speed, as x86's favoured cores do."""


def abi_of(machine: str) -> str:
    """Our name for an ABI that Android, Linux or macOS has its own name for."""
    return _ABIS.get(machine, machine)


def read_info(text: str) -> DeviceInfo:
    pairs = re.findall(r"^\[?([\w. ]+?)\]?\s*[:=][ \t]*[\[\"]?(.*?)[\]\"\0]?$", text, re.MULTILINE)
    facts = {key: value.strip() for key, value in reversed(pairs)}

    def first(*keys: str) -> str:
        return next((facts[key] for key in keys if facts.get(key)), "")

    def joined(*keys: str) -> str:
        return " ".join(filter(None, map(first, keys)))

    system = joined("PRETTY_NAME", "kernel")
    if release := first("ro.build.version.release"):
        system = f"Android {release} ({first('ro.build.display.id', 'ro.build.id')})"
    elif release := first("kern.osproductversion"):
        system = f"macOS {release}"
    abi = first("ro.product.cpu.abi", "machine")
    model = joined("ro.product.manufacturer", "ro.product.model") or first("board", "hw.model")
    soc = joined("ro.soc.manufacturer", "ro.soc.model") or first(
        "ro.board.platform", "machdep.cpu.brand_string", "Hardware", "model name", "board"
    )
    emulated = "1" in (first("ro.kernel.qemu"), first("ro.boot.qemu"))
    return DeviceInfo(
        model=model or "unknown",
        soc=soc or "unknown",
        os=system,
        abi=abi_of(abi),
        features=tuple(one for one in _FEATURES if one in first("Features", "flags").split()),
        clusters=_clusters(text, _numbers(first("Cpus_allowed_list"))),
        provenance="emulated" if emulated else "device",
    )


def read_condition(text: str) -> Condition:
    def number(pattern: str) -> int | None:
        match = re.search(pattern, text, re.MULTILINE)
        return int(match[1], 0) if match else None

    zones = [int(found) / 1000 for found in re.findall(r"thermal_zone\d+/temp:(\d+)", text)]
    celsius = max((zone for zone in zones if zone < 150), default=None)
    if (tenths := number(r"^ +temperature: (\d+)")) is not None:
        celsius = tenths / 10
    coolers = re.findall(r"(cooling_device\d+)/type:(?:cpufreq|thermal-cpufreq|Processor)", text)
    signs = [number(rf"{cooler}/cur_state:(\d+)") for cooler in coolers]
    if (flags := number(r"^throttled=(0x\w+)")) is not None:
        signs.append(flags & 0b1110)
    if (limit := number(r"CPU_Speed_Limit\s*= (\d+)")) is not None:
        signs.append(limit < 100)
    thermal = "throttled" if any(signs) else "none" if signs else "unknown"
    if (status := number(r"^Thermal Status: ([0-6])")) is not None:
        thermal = _ANDROID_THERMAL[status]
    battery = None if "present: false" in text else number(r"^ +level: (\d+)")
    return Condition(thermal=thermal, celsius=celsius, battery=battery)


def _numbers(ranges: str) -> list[int]:
    """Expand a list of CPUs such as "0-2,5" into [0, 1, 2, 5]."""
    found = re.findall(r"(\d+)(?:-(\d+))?", ranges)
    return [number for low, high in found for number in range(int(low), int(high or low) + 1)]


def _clusters(text: str, allowed: list[int]) -> tuple[Placement, ...]:
    def by_cpu(pattern: str) -> dict[int, int]:
        return defaultdict(int, {int(cpu): int(one, 0) for cpu, one in re.findall(pattern, text)})

    parts = by_cpu(r"processor\s*: (\d+)\n(?:.+\n)*?CPU part\s*: (\w+)")
    kilohertz = by_cpu(r"cpu(\d+)/cpufreq/cpuinfo_max_freq:(\d+)")
    speeds = by_cpu(r"cpu(\d+)/cpu_capacity:(\d+)")
    if len(set(speeds.values())) < 2:
        speeds = kilohertz
    groups: list[list[int]] = []
    for cpu in sorted(allowed, key=lambda cpu: (-speeds[cpu], parts[cpu])):
        leader = groups[-1][0] if groups else cpu
        if groups and parts[cpu] == parts[leader] and speeds[cpu] >= _SAME_CLUSTER * speeds[leader]:
            groups[-1].append(cpu)
        else:
            groups.append([cpu])

    def cluster(cpus: list[int]) -> Placement:
        part, top = parts[cpus[0]], kilohertz[cpus[0]]
        kind = f"Cortex-{_CORES[part]}" if part in _CORES else f"core {part:#x}" if part else "CPU"
        name = f"{len(cpus)}x {kind}" + (f" {top / 1e6:.2f} GHz" if top else "")
        return Placement(name=name, cpus=tuple(sorted(cpus)))

    return tuple(map(cluster, groups)) or (Placement(name="CPU"),)
