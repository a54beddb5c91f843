"""The numbers that the libraries and their callers agree on."""

ALIGNMENT = 64
"""Of the workspace, and of every tensor and table."""
PAGE_BYTES = 16384
