"""INT8 calibration: the one quantizer for all targets."""

from importlib import import_module
from typing import TYPE_CHECKING

from ldrdeploy.core.constraints import Constraints

if TYPE_CHECKING:
    from ldrdeploy.quantize.advice import calibration_warnings
    from ldrdeploy.quantize.budget import Fit, RaisedLayer, fit_budget, raised_layers
    from ldrdeploy.quantize.calibration import Calibration

__all__ = [
    "Calibration",
    "Constraints",
    "Fit",
    "RaisedLayer",
    "calibration_warnings",
    "fit_budget",
    "raised_layers",
]

_MODULES = {"Calibration": "calibration", "calibration_warnings": "advice"}


def __getattr__(name: str) -> object:
    """Targets import `Constraints` alone, and should not wait for ONNX Runtime and SciPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'budget')}"), name)
