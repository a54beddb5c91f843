"""Every operator in vectorised float, computed in a fixed order on all instruction sets."""
