"""Where the files that ship with the package are, in a wheel and in a checkout."""

from pathlib import Path

_PACKAGE = Path(__file__).parents[1]
_ROOT = _PACKAGE / "_bundled" if (_PACKAGE / "_bundled").is_dir() else _PACKAGE.parent

TARGET_SOURCES = _ROOT / "targets"
SAMPLE_MODEL = _ROOT / "calibration" / "sample.onnx"
