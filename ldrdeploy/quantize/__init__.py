"""INT8 calibration: the one quantizer for all targets."""
