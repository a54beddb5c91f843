"""C libraries: the generated kernels, compiled, linked and loaded."""
