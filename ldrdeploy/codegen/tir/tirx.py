"""TVM's `tirx`, imported on first use, so that importing an instruction set does not load TVM."""

from typing import Any


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(name)
    import tvm

    found = globals()[name] = getattr(tvm.tirx if hasattr(tvm.tirx, name) else tvm.ir, name)
    return found
