"""Compiles the generated kernels, links them into C libraries, and loads those."""
