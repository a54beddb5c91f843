"""INT8 calibration: the one quantizer for all targets."""

from importlib import import_module
from typing import TYPE_CHECKING

from ldrdeploy.core.constraints import Constraints

if TYPE_CHECKING:
    from ldrdeploy.quantize.advice import calibration_warnings
    from ldrdeploy.quantize.mixed_precision import Fit, FloatLayer, fit_budget, forced_float_layers
    from ldrdeploy.quantize.passes import Calibration

__all__ = [
    "Calibration",
    "Constraints",
    "Fit",
    "FloatLayer",
    "calibration_warnings",
    "fit_budget",
    "forced_float_layers",
]

_MODULES = {"Calibration": "passes", "calibration_warnings": "advice"}


def __getattr__(name: str) -> object:
    """Targets import `Constraints` alone, and should not wait for ONNX Runtime and SciPy."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES.get(name, 'mixed_precision')}"), name)
