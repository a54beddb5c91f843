"""Kernels: a quantized graph in, TVM TIR for each instruction set out."""
