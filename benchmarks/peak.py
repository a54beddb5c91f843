"""This core's peak rate of 8-bit multiply-adds: a loop of nothing but independent dot products."""

import ctypes
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ldrdeploy.codegen.abi import PAGE_BYTES
from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.library import toolchain
from ldrdeploy.codegen.library.loader import HOST_MACHINE, MappedLibrary
from ldrdeploy.codegen.library.objects import compile_llvm, write_llvm
from ldrdeploy.codegen.tir import Builder, Index, Value
from ldrdeploy.graph.int16_sums import GROUP_WORDS

_TURNS = 8_000


def peak_loop(instruction_set: str, folder: Path) -> tuple[Callable[[], None], int]:
    """A function to time, and the multiply-adds that it does."""
    architecture = ARCHITECTURES[HOST_MACHINE]
    (isa,) = (isa for isa in architecture.instruction_sets if isa.name == instruction_set)
    # Without a dot product, the fastest kernels add this many in 16 bits before they widen them.
    group = 1 if isa.has_dot_product else max(GROUP_WORDS)
    chains, builder = isa.registers * 3 // 4 + 1 - group, Builder(architecture.index_type)
    data = builder.pointer_parameter("data", writable=True)
    slots = [data + number * isa.vector_bytes for number in range(chains + group)]
    weights = [slots.pop().load("int8", isa.vector_bytes) for _ in range(group)]

    def turn(_: Index, sums: list[Value]) -> list[Value]:
        """Each sum is its own activations, so that no product can be moved out of the loop."""
        return [
            isa.add_products(total, [(total.view("int8"), one) for one in weights], group > 1)
            for total in sums
        ]

    sums = builder.fold(_TURNS, [slot.load("int32", isa.lanes) for slot in slots], turn)
    for slot, total in zip(slots, sums, strict=True):
        slot.store(total)

    source = write_llvm({"peak": builder.function()}, architecture, isa, folder / "peak.ll")
    pages = f"max-page-size={PAGE_BYTES}"
    toolchain.link(
        "-shared", "-z", pages, compile_llvm(source, architecture), "-o", folder / "peak"
    )
    function = MappedLibrary(folder / "peak").function("peak", None, ctypes.c_void_p)
    memory = np.random.default_rng(0).integers(
        0, 256, (chains + group) * isa.vector_bytes, np.uint8
    )
    return partial(
        function, memory.ctypes.data_as(ctypes.c_void_p)
    ), _TURNS * chains * group * isa.vector_bytes
