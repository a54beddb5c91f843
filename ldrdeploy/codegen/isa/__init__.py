"""Instruction sets, grouped by the architecture whose library holds them all."""

from dataclasses import dataclass

from ldrdeploy.codegen.isa import arm, x86
from ldrdeploy.codegen.isa.contract import InstructionSet


@dataclass(frozen=True)
class Architecture:
    name: str
    triple: str
    """Kernels are built for Android, whose rules (x18 is reserved) also suit Linux."""
    index_type: str
    instruction_sets: tuple[InstructionSet, ...]
    """From the one that every CPU has to the fastest."""
    leader: InstructionSet
    """The one whose tiles decide how the weights lie, which all of them share."""


_VNNI, _DOTPROD, _ARMV7 = x86.Avx512Vnni(), arm.Dotprod(), arm.Armv7()
X86_64 = Architecture(
    "x86_64",
    "x86_64-unknown-linux-android24",
    "int64",
    (x86.Sse4(), x86.Avx2(), x86.AvxVnni(), _VNNI),
    _VNNI,
)
AARCH64 = Architecture(
    "aarch64",
    "aarch64-unknown-linux-android24",
    "int64",
    (arm.Neon(), _DOTPROD, arm.I8mm()),
    _DOTPROD,
)
ARMV7 = Architecture("armv7", "armv7a-unknown-linux-androideabi24", "int32", (_ARMV7,), _ARMV7)
ARCHITECTURES = {architecture.name: architecture for architecture in (X86_64, AARCH64, ARMV7)}

__all__ = ["AARCH64", "ARCHITECTURES", "ARMV7", "X86_64", "Architecture", "InstructionSet"]
