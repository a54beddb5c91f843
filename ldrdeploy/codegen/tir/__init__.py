"""A small layer over TVM TIR in which kernels read like straight-line vector code."""

from ldrdeploy.codegen.tir.builder import Builder, Register, looped
from ldrdeploy.codegen.tir.index import OVERREACH, VOLATILE_LOAD, Index, Pointer, gather
from ldrdeploy.codegen.tir.value import Value, concatenate, interleave, shuffle

__all__ = [
    "OVERREACH",
    "VOLATILE_LOAD",
    "Builder",
    "Index",
    "Pointer",
    "Register",
    "Value",
    "concatenate",
    "gather",
    "interleave",
    "looped",
    "shuffle",
]
