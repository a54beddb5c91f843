"""Gates: pure functions from stored records to checks."""
