"""A small layer over TVM TIR in which kernels read like straight-line vector code."""

from ldrdeploy.kernels.tir.builder import Builder, Register, looped
from ldrdeploy.kernels.tir.gather import OVERREACH, gather
from ldrdeploy.kernels.tir.index import Index, Pointer
from ldrdeploy.kernels.tir.value import Value, concatenate, shuffle

__all__ = [
    "OVERREACH",
    "Builder",
    "Index",
    "Pointer",
    "Register",
    "Value",
    "concatenate",
    "gather",
    "looped",
    "shuffle",
]
