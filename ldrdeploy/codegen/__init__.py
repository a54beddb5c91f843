"""Generates kernels for a graph, and compiles them into libraries. See docs/kernels.md."""
