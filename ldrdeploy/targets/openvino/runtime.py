"""OpenVINO, imported so that it sends no telemetry.

Importing it reports to an analytics service, unless `openvino_telemetry` is missing, in which case
it and NNCF use a stub.
"""

import sys

sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino  # noqa: E402

__all__ = ["openvino"]
