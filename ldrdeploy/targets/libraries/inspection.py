"""Checks a built library from its bytes alone."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import capstone
import numpy as np
from elftools.common.exceptions import ELFError
from elftools.elf.constants import P_FLAGS, SH_FLAGS
from elftools.elf.dynamic import DynamicSection
from elftools.elf.elffile import ELFFile

from ldrdeploy.codegen.abi import PAGE_BYTES
from ldrdeploy.codegen.isa import ARCHITECTURES

_MACHINES = {"x86_64": "EM_X86_64", "aarch64": "EM_AARCH64", "armv7": "EM_ARM"}
_IMPORTS = {"getauxval", "pthread_create", "pthread_join", "sched_yield"}
_X18 = re.compile(r"\b[wx]18\b")


def faults(path: Path, architecture: str, prefix: str, system: str) -> list[str]:
    """What is wrong, each to follow the library's name in a sentence."""
    if not path.is_file():
        return ["is missing"]
    try:
        with path.open("rb") as file:
            elf = ELFFile(file)
            if elf["e_machine"] != _MACHINES[architecture]:
                return [f"is not built for {architecture}"]
            symbols = _symbols(elf)
            integer = all(symbol.name != f"{prefix}_float_only" for symbol in symbols)
            linkage = _linkage(elf, symbols, prefix, system)
            return [*_layout(elf), *linkage, *_code(elf, architecture, integer)]
    except ELFError as error:
        return [f"cannot be read: {error}"]


def _layout(elf: ELFFile) -> Iterator[str]:
    loaded = list(elf.iter_segments("PT_LOAD"))
    if any(
        part["p_align"] < PAGE_BYTES or (part["p_vaddr"] - part["p_offset"]) % PAGE_BYTES
        for part in loaded
    ):
        yield f"is not aligned for pages of {PAGE_BYTES // 1024} KB"
    changeable_code = P_FLAGS.PF_W | P_FLAGS.PF_X
    if any(part["p_flags"] & changeable_code == changeable_code for part in elf.iter_segments()):
        yield "has memory that can be both written and run"


def _symbols(elf: Any) -> list[Any]:
    return [symbol for table in elf.iter_sections("SHT_DYNSYM") for symbol in table.iter_symbols()]


def _linkage(elf: ELFFile, symbols: list[Any], prefix: str, system: str) -> Iterator[str]:
    tables = (one for one in elf.iter_sections() if isinstance(one, DynamicSection))
    needed = {vars(tag)["needed"] for table in tables for tag in table.iter_tags("DT_NEEDED")}
    exports = {symbol.name for symbol in symbols if symbol["st_shndx"] != "SHN_UNDEF"}
    foreign = {symbol.name for symbol in symbols if symbol.name} - exports - _IMPORTS
    foreign |= needed - ({"libc.so"} if system == "android" else set())
    if foreign:
        yield f"imports {', '.join(sorted(foreign))}"
    suffix = "_mask" if f"{prefix}_run_mask" in exports else ""
    wanted = [f"{prefix}_run{suffix}", f"{prefix}_run_frame{suffix}"]
    wanted += ["JNI_OnLoad"] if system == "android" else []
    yield from (f"does not export {name}" for name in wanted if name not in exports)


def _code(elf: ELFFile, architecture: str, integer: bool) -> Iterator[str]:
    sections = (one for one in elf.iter_sections() if one["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)
    code = b"".join(section.data() for section in sections)
    words = np.unique(np.frombuffer(code, "<u4", len(code) // 4))
    opcodes = {isa.opcode for isa in ARCHITECTURES[architecture].instruction_sets}
    absent = sorted(opcode.name for opcode in opcodes if not opcode.occurs_in(code))
    if absent and integer:
        yield f"lacks integer kernels: it has no {' and no '.join(absent)}"
    if architecture == "aarch64":
        disassembler = capstone.Cs(capstone.CS_ARCH_ARM64, capstone.CS_MODE_ARM)
        disassembler.skipdata = True
        for _, _, name, operands in disassembler.disasm_lite(words.tobytes(), 0):
            if _X18.search(operands):
                yield f"uses x18, which Android reserves, as in `{name} {operands}`"
                return
