"""The passes that turn float weights and activations into integers."""
