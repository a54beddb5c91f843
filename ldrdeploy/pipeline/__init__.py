"""The stages of a release, joined: from a model and frames to a gated folder of artifacts."""
