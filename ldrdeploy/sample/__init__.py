"""The embedded sample: a trained model, and labelled frames drawn from a seeded generator."""

from ldrdeploy.sample.folder import write_sample
from ldrdeploy.sample.scenes import Scene, scene

__all__ = ["Scene", "scene", "write_sample"]
