"""What the quantizer learns about a float graph: its structure, ranges and sensitivity."""
