"""A small layer over TVM TIR in which kernels read like straight-line vector code."""

from ldrdeploy.kernels.tir.builder import Builder, Register
from ldrdeploy.kernels.tir.index import Index, Pointer
from ldrdeploy.kernels.tir.value import Value, concatenate, shuffle

__all__ = ["Builder", "Index", "Pointer", "Register", "Value", "concatenate", "shuffle"]
