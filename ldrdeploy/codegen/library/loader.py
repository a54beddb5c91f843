"""Maps one of our libraries into this process.

The system's loader would refuse a library made for Android, or any ELF file on macOS, and would
hand back stale code for a path that it has loaded before. Our libraries need next to nothing from
it, so the file that ships can run on any host with its architecture.
"""

import ctypes
import mmap
import platform
from pathlib import Path
from typing import Any

from elftools.elf.constants import P_FLAGS
from elftools.elf.elffile import ELFFile

from ldrdeploy.codegen.abi import PAGE_BYTES
from ldrdeploy.core.errors import InputError

HOST_MACHINE = {"arm64": "aarch64"}.get(platform.machine(), platform.machine())

_LIBC = ctypes.CDLL(None, use_errno=True)
_HWCAP, _HWCAP_DOTPROD = 16, 1 << 20


@ctypes.CFUNCTYPE(ctypes.c_ulong, ctypes.c_ulong)
def _apple_getauxval(kind: int) -> int:
    """Stands in for getauxval on macOS, where every Apple processor has dot products."""
    return _HWCAP_DOTPROD if kind == _HWCAP else 0


class MappedLibrary:
    def __init__(self, path: Path) -> None:
        with path.open("rb") as file:
            elf: Any = ELFFile(file)
            if elf["e_machine"] != f"EM_{HOST_MACHINE.upper()}":
                raise InputError(f"{path} is not built for this host's {HOST_MACHINE} processor.")
            segments = list(elf.iter_segments("PT_LOAD"))
            size = max(segment["p_vaddr"] + segment["p_memsz"] for segment in segments)
            self._memory = mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE)
            self._base = ctypes.addressof(ctypes.c_char.from_buffer(self._memory))
            for segment in segments:
                self._memory.seek(segment["p_vaddr"])
                self._memory.write(segment.data())
            symbols = list(next(elf.iter_sections("SHT_DYNSYM")).iter_symbols())
            self._exports = {symbol.name: symbol["st_value"] for symbol in symbols}
            for section in elf.iter_sections("SHT_RELA"):
                for relocation in section.iter_relocations():
                    self._relocate(relocation, symbols[relocation["r_info_sym"]])
        for segment in segments:
            if segment["p_flags"] & P_FLAGS.PF_X:
                self._make_executable(segment["p_vaddr"], segment["p_memsz"])

    def __contains__(self, name: str) -> bool:
        return bool(self._exports.get(name))

    def function(self, name: str, result: Any, *arguments: Any) -> Any:
        """The exported function, callable with these ctypes."""
        function: Any = ctypes.CFUNCTYPE(result, *arguments)(self._base + self._exports[name])
        function.library = self  # The code stays mapped for as long as it can be called.
        return function

    def _relocate(self, relocation: Any, symbol: Any) -> None:
        address = self._base + symbol["st_value"]
        if symbol.name and not symbol["st_value"]:
            on_mac = symbol.name == "getauxval" and platform.system() == "Darwin"
            imported = _apple_getauxval if on_mac else getattr(_LIBC, symbol.name)
            address = ctypes.cast(imported, ctypes.c_void_p).value
        slot = ctypes.c_uint64.from_address(self._base + relocation["r_offset"])
        slot.value = address + relocation["r_addend"]

    def _make_executable(self, start: int, size: int) -> None:
        before = start % PAGE_BYTES
        pages = ctypes.c_void_p(self._base + start - before), ctypes.c_size_t(size + before)
        if _LIBC.mprotect(*pages, mmap.PROT_READ | mmap.PROT_EXEC):
            raise OSError(ctypes.get_errno(), "The system refuses to run generated code")
        if platform.system() == "Darwin":
            # Apple silicon can otherwise run stale instructions. Linux does this in mprotect.
            _LIBC.sys_icache_invalidate(*pages)
