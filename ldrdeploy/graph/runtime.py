"""Imports ONNX Runtime so that it sends no telemetry.

ONNX Runtime reads `ORT_DISABLE_TELEMETRY` once, while it is imported. The variable is therefore set
for that moment only, and the environment is left as the application had it. Import this module
before any library that imports ONNX Runtime itself, such as onnxsim.
"""

import os

_SWITCH = "ORT_DISABLE_TELEMETRY"
_before = os.environ.get(_SWITCH)
os.environ[_SWITCH] = "1"
try:
    import onnxruntime
finally:
    if _before is None:
        del os.environ[_SWITCH]
    else:
        os.environ[_SWITCH] = _before

__all__ = ["onnxruntime"]
