"""Finding documents in frames, with a model or a release."""
