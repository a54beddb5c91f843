"""Compile ONNX document localizers to gated INT8 artifacts."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ldrdeploy.core.errors import InputError, LdrdeployError
    from ldrdeploy.core.packaging import Packaging
    from ldrdeploy.importer.options import ModelOptions
    from ldrdeploy.locate import Document, Locator, Tracker, load
    from ldrdeploy.pipeline.evaluate import evaluate
    from ldrdeploy.pipeline.release import release
    from ldrdeploy.pipeline.stages import calibrate, compile_saved, optimize
    from ldrdeploy.pipeline.verify import verify
    from ldrdeploy.records.limits import Limits
    from ldrdeploy.records.release import Release

__version__ = "0.2.0"
__all__ = [
    "Document",
    "InputError",
    "LdrdeployError",
    "Limits",
    "Locator",
    "ModelOptions",
    "Packaging",
    "Release",
    "Tracker",
    "calibrate",
    "compile_saved",
    "evaluate",
    "load",
    "optimize",
    "release",
    "verify",
]

_HOMES = {
    "core.errors": ("InputError", "LdrdeployError"),
    "records.limits": ("Limits",),
    "importer.options": ("ModelOptions",),
    "locate": ("Document", "Locator", "Tracker", "load"),
    "pipeline.evaluate": ("evaluate",),
    "records.release": ("Release",),
    "pipeline.release": ("release",),
    "pipeline.stages": ("calibrate", "compile_saved", "optimize"),
    "pipeline.verify": ("verify",),
    "core.packaging": ("Packaging",),
}


def __getattr__(name: str) -> object:
    """Each name is imported when it is first used, so that the command line starts at once."""
    for module, names in _HOMES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
