"""Instruction sets, grouped by the architecture whose library holds them all."""

from dataclasses import dataclass

from ldrdeploy.codegen.isa import armv7, avx2, avx512vnni, avxvnni, dotprod, i8mm, neon, sse4
from ldrdeploy.codegen.isa.contract import InstructionSet


@dataclass(frozen=True)
class Architecture:
    name: str
    triple: str
    """The LLVM target. Android's rules, such as reserving x18, also suit Linux."""
    index_type: str
    instruction_sets: tuple[InstructionSet, ...]
    """In order of speed, starting with the one that every CPU has."""
    leader: InstructionSet
    """All the sets share one copy of the weights, which is laid out for this set's tiles."""


_X86_64 = (sse4.Sse4(), avx2.Avx2(), avxvnni.AvxVnni(), _VNNI := avx512vnni.Avx512Vnni())
_AARCH64 = (neon.Neon(), _DOTPROD := dotprod.Dotprod(), i8mm.I8mm())
_ARMV7 = (armv7.Armv7(),)
X86_64 = Architecture("x86_64", "x86_64-unknown-linux-android24", "int64", _X86_64, _VNNI)
AARCH64 = Architecture("aarch64", "aarch64-unknown-linux-android24", "int64", _AARCH64, _DOTPROD)
ARMV7 = Architecture("armv7", "armv7a-unknown-linux-androideabi24", "int32", _ARMV7, _ARMV7[0])
ARCHITECTURES = {architecture.name: architecture for architecture in (X86_64, AARCH64, ARMV7)}

__all__ = ["AARCH64", "ARCHITECTURES", "ARMV7", "X86_64", "Architecture", "InstructionSet"]
