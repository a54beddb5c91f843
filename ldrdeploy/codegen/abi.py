"""The numbers that the libraries and their callers agree on."""

ALIGNMENT = 64
"""The alignment in bytes of the workspace, and of every tensor and table."""
CACHE_LINE = 64
PAGE_BYTES = 16384
