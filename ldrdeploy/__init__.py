"""Compile ONNX document localizers to gated INT8 artifacts."""

import os

__version__ = "0.1.0"

# OpenVINO, NNCF and ONNX Runtime report usage unless told not to before they are imported.
os.environ.update(OPENVINO_TELEMETRY_OPTOUT="1", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")
