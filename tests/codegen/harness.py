"""Builds a graph for one instruction set, and runs it on this CPU or else under QEMU."""

import ctypes
import mmap

import numpy as np
import pytest

from ldrdeploy.codegen.isa import ARCHITECTURES, X86_64
from ldrdeploy.codegen.isa.avx512vnni import Avx512Vnni
from ldrdeploy.codegen.isa.avxvnni import AvxVnni
from ldrdeploy.codegen.isa.sse4 import Sse4
from ldrdeploy.codegen.library.linking import link_library
from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.codegen.library.model import compile_model
from ldrdeploy.codegen.library.runner import LibraryRunner
from ldrdeploy.codegen.tir import concatenate
from ldrdeploy.core.errors import InputError
from ldrdeploy.devices import qemu
from ldrdeploy.graph import reference

INSTRUCTION_SETS = {
    isa.name: (architecture, isa)
    for architecture in ARCHITECTURES.values()
    for isa in architecture.instruction_sets
}
# The oldest that has each, so that an instruction from a later set would be caught.
CPUS = {name: isa.qemu_cpu for name, (_, isa) in INSTRUCTION_SETS.items() if isa.qemu_cpu}
# These libraries hold the same instruction set as another, but run on a core that takes a variant.
for _architecture, _isa in list(INSTRUCTION_SETS.values()):
    if _variant := _isa.in_order_variant:
        INSTRUCTION_SETS[_variant.name] = _architecture, _isa
        CPUS[_variant.name] = _variant.qemu_cpu


class InSse4:
    """Runs a VNNI set's kernels on any x86 CPU: its tiles, layouts and shuffles are all kept, and
    each of its instructions is done 16 bytes at a time, as the wide ones also work."""

    name, features = Sse4.name, Sse4.features

    def dot(self, *operands):
        return concatenate([Sse4().dot(*parts) for parts in _sixteens(operands)])

    def scale16(self, *operands):
        return concatenate([Sse4().scale16(*parts) for parts in _sixteens(operands)])

    def _pack(self, instruction, dtype, vectors):
        packed = [Sse4()._pack(instruction, dtype, parts) for parts in _sixteens(vectors)]
        return [concatenate(parts) for parts in zip(*packed, strict=True)]


def _sixteens(vectors):
    count = vectors[0].bytes // 16
    return [[v.part(n * v.lanes // count, v.lanes // count) for v in vectors] for n in range(count)]


for _kind in (AvxVnni, Avx512Vnni):
    INSTRUCTION_SETS[f"{_kind.name}_in_sse4"] = X86_64, type("Emulated", (InSse4, _kind), {})()


def build(graph, name, folder):
    architecture, isa = INSTRUCTION_SETS[name]
    path = folder / f"lib{name}.so"
    link_library(compile_model(graph, architecture, [isa]), "ldrnet", "android", path)
    return path


def run(graph, name, folder, frame, threads=(1,)):
    """The scores for each number of threads."""
    architecture, isa = (part.name for part in INSTRUCTION_SETS[name])
    if architecture != HOST_MACHINE and (name not in CPUS or not qemu.emulator(architecture)):
        pytest.skip(f"{name} needs qemu-user, or an {architecture} host")
    path = build(graph, name, folder)
    if architecture == HOST_MACHINE:
        return [_run_guarded(path, isa, frame, count) for count in threads]
    shapes = {key: reference.public_shape(graph, key) for key in graph.outputs}
    runs = (qemu.run_library(path, [frame], shapes, isa, CPUS[name], threads=n) for n in threads)
    return [outputs["scores"] for (outputs,) in runs]


def _run_guarded(path, name, frame, threads):
    runner = LibraryRunner(path, threads=threads)
    try:
        runner.use_instruction_set(name)
    except InputError:
        pytest.skip(f"this CPU has no {name}")
    call = runner.function("run_threads", ctypes.c_int, *[ctypes.c_void_p] * 4, ctypes.c_int)
    results = []
    for at_end, junk in ((False, 0x00), (True, 0xFF)):
        sizes = frame.size, 8 * 4, runner.shapes["scores"][0] * 4, runner.workspace_bytes
        rgb, _, scores, workspace = buffers = [guarded(size, at_end) for size in sizes]
        rgb[:], workspace[:] = frame.ravel(), junk
        assert call(*(buffer.ctypes.data for buffer in buffers), threads) == 0
        results.append(scores.view(np.float32).copy())
    np.testing.assert_array_equal(*results, "results depend on what the workspace held")
    return results[0]


def guarded(size, at_end):
    """Bytes that start or end at a page which cannot be touched."""
    page = mmap.PAGESIZE
    room = -(-size // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for offset in (0, page + room):
        address = ctypes.c_void_p(memory.ctypes.data + offset)
        assert ctypes.CDLL(None).mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - size if at_end else 0)
    return memory[start : start + size]
