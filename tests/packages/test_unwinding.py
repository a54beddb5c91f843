"""Crash reporters and profilers can walk the stack through the libraries."""

import pytest
from elftools.dwarf.callframe import FDE
from elftools.elf.elffile import ELFFile


@pytest.mark.parametrize("abi", ["arm64-v8a", "armeabi-v7a", "x86_64"])
def test_every_function_has_an_unwind_entry(release, abi):
    with (release.folder / "android" / abi / "libldrnet.so").open("rb") as file:
        elf = ELFFile(file)
        segments = {segment["p_type"] for segment in elf.iter_segments()}
        if abi == "armeabi-v7a":
            (table,) = elf.get_ehabi_infos()
            entries = [table.get_entry(number) for number in range(table.num_entry())]
            # The linker ends the table with an entry that only marks the end of the code.
            assert "PT_ARM_EXIDX" in segments and len(entries) > 20
            assert all(entry.unwindable for entry in entries[:-1])
            return
        entries = [one for one in elf.get_dwarf_info().EH_CFI_entries() if isinstance(one, FDE)]
        covered = sum(entry["address_range"] for entry in entries)
        assert "PT_GNU_EH_FRAME" in segments
        assert covered > 0.98 * elf.get_section_by_name(".text")["sh_size"]
