"""`inspect` passes what was built, and finds each fault that is put into it."""

import shutil
import struct
from zipfile import ZipFile

import pytest
from elftools.elf.elffile import ELFFile

from ldrdeploy.core.packaging import Packaging
from ldrdeploy.graph.storage import load_graph
from ldrdeploy.targets import android, get_target, linux
from ldrdeploy.targets.android.archive import zipped


@pytest.fixture
def folder(release, tmp_path):
    return shutil.copytree(release.folder, tmp_path / "release")


def patch(path, find_offset, data):
    with path.open("r+b") as file:
        file.seek(find_offset(ELFFile(file)))
        file.write(data)


def text(elf):
    return elf.get_section_by_name(".text")["sh_offset"]


def faults(folder, target="linux"):
    return "\n".join(get_target(target).inspect(folder / target, Packaging()))


def test_what_was_built_has_no_fault(release, mask_release):
    for built in (release, mask_release):
        for target, module in (("android", android), ("linux", linux)):
            assert module.inspect(built.folder / target, built.manifest.packaging) == []


@pytest.mark.parametrize(
    ("word", "fault"),
    [(0xAA0003F2, "mov x18, x0"), (0x3DC00240, "ldr q0, [x18]"), (0x0B120020, "add w0, w1, w18")],
)
def test_x18(folder, word, fault):
    patch(folder / "linux/aarch64/libldrnet.so", text, struct.pack("<I", word))
    assert f"aarch64/libldrnet.so uses x18, which Android reserves, as in `{fault}`." == faults(
        folder
    )


def test_vector_register_18_and_the_number_0x18_are_no_fault(folder):
    patch(folder / "linux/aarch64/libldrnet.so", text, struct.pack("<II", 0x3DC00012, 0x91006000))
    assert faults(folder) == ""


def test_small_pages(folder):
    def alignment(elf):
        kinds = [segment["p_type"] for segment in elf.iter_segments()]
        return elf["e_phoff"] + elf["e_phentsize"] * (kinds.index("PT_LOAD") + 1) - 8

    patch(folder / "linux/x86_64/libldrnet.so", alignment, struct.pack("<Q", 4096))
    assert faults(folder) == "x86_64/libldrnet.so is not aligned for pages of 16 KB."


def test_foreign_imports_and_lost_exports(folder):
    path = folder / "android/armeabi-v7a/libldrnet.so"
    code = path.read_bytes().replace(b"getauxval", b"getenv\0\0\0").replace(b"libc.so", b"libz.so")
    path.write_bytes(code.replace(b"JNI_OnLoad", b"JNI_OnLoan"))
    assert faults(folder, "android").splitlines() == [
        "armeabi-v7a/libldrnet.so imports getenv, libz.so.",
        "armeabi-v7a/libldrnet.so does not export JNI_OnLoad.",
        "ldrnet.aar does not hold armeabi-v7a/libldrnet.so as it is beside it.",
    ]


def test_float_kernels_are_a_fault_unless_the_model_was_left_in_float(mask_release, tmp_path):
    android.build(
        {"int8": load_graph(mask_release.folder / "graphs/float.npz")}, Packaging(), tmp_path
    )
    assert android.inspect(tmp_path, Packaging()) == []

    for path in tmp_path.glob("*/libldrnet.so"):
        path.write_bytes(path.read_bytes().replace(b"_float_only", b"_other_name"))
    found = android.inspect(tmp_path, Packaging())
    assert [fault.partition(":")[0] for fault in found if ".aar" not in fault] == [
        f"{abi}/libldrnet.so lacks integer kernels" for abi in android.ABIS.values()
    ]


def test_swapped_cut_and_missing_files(folder):
    x86, arm = (folder / "linux" / abi / "libldrnet.so" for abi in ("x86_64", "aarch64"))
    arm.write_bytes(x86.read_bytes())
    x86.write_bytes(x86.read_bytes()[:5000])
    assert "x86_64/libldrnet.so cannot be read" in faults(folder)
    assert "aarch64/libldrnet.so is not built for aarch64." in faults(folder)
    arm.unlink()
    assert "aarch64/libldrnet.so is missing." in faults(folder)


def test_a_damaged_aar(folder):
    aar = folder / "android" / "ldrnet.aar"
    with ZipFile(aar) as whole:
        members = {name: whole.read(name) for name in whole.namelist() if name != "classes.jar"}
    aar.write_bytes(zipped(members))
    assert faults(folder, "android").splitlines() == [
        "ldrnet.aar lacks org/ldrdeploy/ldrnet/LDRNet.class.",
        "The Maven folder does not hold ldrnet.aar as it is beside it.",
    ]
    aar.write_bytes(b"")
    assert faults(folder, "android") == "ldrnet.aar is missing or damaged."
