"""Reading what devices say of themselves. The texts are written in each system's format."""

import pytest

from ldrdeploy.devices.contract import Access
from ldrdeploy.devices.local import LocalDevice
from ldrdeploy.devices.probe import read_condition, read_info


def system(parts, kilohertz, allowed):
    cores = "".join(
        f"processor\t: {cpu}\nFeatures\t: fp asimd asimddp\nCPU part\t: {part}\n\n"
        for cpu, part in enumerate(parts)
    )
    speeds = "".join(
        f"/sys/devices/system/cpu/cpu{cpu}/cpufreq/cpuinfo_max_freq:{top}\n"
        for cpu, top in enumerate(kilohertz)
    )
    return f"machine: aarch64\nkernel: Linux 5.10\n{cores}Cpus_allowed_list:\t{allowed}\n{speeds}"


PHONE = system(
    ["0xd05"] * 4 + ["0xd41"] * 3 + ["0xd44"], [1800000] * 4 + [2420000] * 3 + [2840000], "0-7"
) + (
    "[ro.build.display.id]: [UP1A.231005.007]\n[ro.build.version.release]: [14]\n"
    "[ro.product.cpu.abi]: [arm64-v8a]\n[ro.product.manufacturer]: [Acme]\n"
    "[ro.product.model]: [One: Pro]\n[ro.soc.manufacturer]: [QTI]\n[ro.soc.model]: [SM8350]\n"
)


def test_a_phone():
    info = read_info(PHONE)
    assert (info.model, info.soc, info.abi) == ("Acme One: Pro", "QTI SM8350", "aarch64")
    assert (info.os, info.features) == ("Android 14 (UP1A.231005.007)", ("asimd", "asimddp"))
    assert [(one.name, one.cpus) for one in info.clusters] == [
        ("1x Cortex-X1 2.84 GHz", (7,)),
        ("3x Cortex-A78 2.42 GHz", (4, 5, 6)),
        ("4x Cortex-A55 1.80 GHz", (0, 1, 2, 3)),
    ]


def test_threads_spill_into_the_next_cluster():
    device = LocalDevice("local", Access())
    device.info = read_info(PHONE)
    assert device.widened(device.info.clusters[0].model_copy(update={"threads": 2})).cpus == (
        7,
        4,
        5,
        6,
    )


def test_a_32_bit_android_on_a_64_bit_kernel_takes_the_32_bit_library():
    assert read_info(PHONE.replace("arm64-v8a", "armeabi-v7a")).abi == "armv7"


def test_an_emulator_is_recognised():
    assert read_info(PHONE + "[ro.boot.qemu]: [1]\n").provenance == "emulated"


def test_favoured_cores_stay_in_their_cluster_and_forbidden_ones_are_left_out():
    info = read_info(system(["0xd0b"] * 4, [5000000, 4800000, 4800000, 4800000], "0-1,3"))
    assert [one.cpus for one in info.clusters] == [(0, 1, 3)]


def test_a_mac():
    info = read_info(
        "machine: arm64\nkernel: Darwin 24.1.0\nboard: \nmachdep.cpu.brand_string: Apple M2\n"
        "hw.model: Mac14,2\nkern.osproductversion: 15.1\n"
    )
    assert (info.model, info.soc, info.os, info.abi) == (
        "Mac14,2",
        "Apple M2",
        "macOS 15.1",
        "aarch64",
    )
    assert [one.cpus for one in info.clusters] == [()]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ("unknown", None, None)),
        (
            "Thermal Status: 0\n  present: true\n  level: 80\n  temperature: 315\n",
            ("none", 31.5, 80),
        ),
        ("Thermal Status: 2\n  present: false\n  level: 0\n", ("moderate", None, None)),
        ("cooling_device0/type:pwm-fan\ncooling_device0/cur_state:3\n", ("unknown", None, None)),
        (
            "thermal_zone0/temp:85000\ncooling_device1/type:cpufreq-cpu0\ncooling_device1/cur_state:2\n",
            ("throttled", 85, None),
        ),
        ("throttled=0x50000\n", ("none", None, None)),
        ("throttled=0x50005\n", ("throttled", None, None)),
        ("\tCPU_Speed_Limit \t= 70\n", ("throttled", None, None)),
    ],
)
def test_conditions(text, expected):
    assert tuple(read_condition(text).model_dump().values()) == expected
