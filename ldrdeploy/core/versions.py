"""Which tools made a result."""

import hashlib
import platform
from functools import cache
from importlib.metadata import version
from pathlib import Path

import ldrdeploy
from ldrdeploy.core.resources import TARGET_SOURCES

_LIBRARIES = (
    *("apache-tvm", "numpy", "onnx", "onnxruntime", "onnxsim"),
    *("opencv-python-headless", "pi-heif", "pillow", "scipy", "shapely", "ziglang"),
)


@cache
def tool_versions() -> dict[str, str]:
    return {
        "ldrdeploy": ldrdeploy.__version__,
        "python": platform.python_version(),
        "host": f"{platform.system()} {platform.machine()}",
        **package_versions(_LIBRARIES),
    }


@cache
def package_versions(names: tuple[str, ...]) -> dict[str, str]:
    return {name: version(name) for name in names}


@cache
def tool_fingerprint() -> str:
    """Changes with any of those versions, and with any edit to ldrdeploy's own sources."""
    digest = hashlib.sha256(repr(tool_versions()).encode())
    sources = [*Path(ldrdeploy.__file__).parent.rglob("*.py"), *TARGET_SOURCES.rglob("*")]
    for path in sorted(filter(Path.is_file, sources)):
        digest.update(path.read_bytes())
    return digest.hexdigest()
