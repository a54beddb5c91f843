"""Calls a built library in this process."""

import ctypes
import platform
import threading
from ctypes import c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldrdeploy.codegen.abi import ALIGNMENT
from ldrdeploy.codegen.library.loader import MappedLibrary
from ldrdeploy.core.errors import InputError, LdrdeployError
from ldrdeploy.core.outputs import Outputs, Provenance


class _Library(MappedLibrary):
    """Ends the library's threads before its code is unmapped, as the system's loader would."""

    _stop_threads = ""

    def __init__(self, path: Path, prefix: str) -> None:
        super().__init__(path)
        self._stop_threads = f"{prefix}_stop_threads"

    def __del__(self) -> None:
        if self._stop_threads and self._stop_threads in self:
            self.function(self._stop_threads, None)()


class Workspaces(threading.local):
    """Aligned memory for a library to work in, which each Python thread has to itself."""

    def address(self, size: int) -> int:
        """The calling thread's workspace. It is allocated by the first call, with that `size`."""
        if not hasattr(self, "_memory"):
            self._memory = ctypes.create_string_buffer(size + ALIGNMENT)
        start = ctypes.addressof(self._memory)
        return start + -start % ALIGNMENT


class LibraryRunner:
    """A `Runner`. Each Python thread that calls it gets a workspace of its own."""

    provenance: Provenance = "host" if platform.system() == "Linux" else "simulated"
    reentrant = True

    def __init__(self, path: Path, prefix: str = "ldrnet", threads: int = 1) -> None:
        self.library, self.prefix, self.threads = _Library(path, prefix), prefix, threads
        self.width, self.height, scores, mask_width, mask_height = (
            self.function(name, c_int)()
            for name in ("input_width", "input_height", "score_count", "mask_width", "mask_height")
        )
        self.shapes: dict[str, tuple[int, ...]]
        if mask_width:
            self.shapes = {"mask": (mask_height, mask_width)}
            self._run = self.function("run_mask_threads", c_int, *[c_void_p] * 3, c_int)
        else:
            self.shapes = {"corners": (8,), **({"scores": (scores,)} if scores else {})}
            self._run = self.function("run_threads", c_int, *[c_void_p] * 4, c_int)
        self.workspace_bytes = self.function("threads_workspace_bytes", c_size_t, c_int)(threads)
        self._workspaces = Workspaces()

    @property
    def instruction_set(self) -> str:
        return str(self.function("instruction_set", c_char_p)().decode())

    @property
    def engine(self) -> str:
        return f"TVM kernels ({self.instruction_set})"

    def use_instruction_set(self, name: str) -> None:
        if self.function("use_instruction_set", c_int, c_char_p)(name.encode()):
            raise InputError(f"This library or this CPU lacks the instruction set {name}.")

    def function(self, name: str, result: Any, *arguments: Any) -> Any:
        return self.library.function(f"{self.prefix}_{name}", result, *arguments)

    @property
    def workspace(self) -> int:
        """The address of the calling thread's workspace."""
        return self._workspaces.address(self.workspace_bytes)

    def __call__(self, rgb: NDArray[np.uint8]) -> Outputs:
        if rgb.shape != (self.height, self.width, 3) or rgb.dtype != np.uint8:
            raise InputError(
                f"The library takes uint8 frames of shape ({self.height}, {self.width}, 3), "
                f"not {rgb.dtype} of shape {rgb.shape}."
            )
        rgb = np.ascontiguousarray(rgb)
        outputs = {name: np.empty(shape, np.float32) for name, shape in self.shapes.items()}
        pointers: list[int | None] = [array.ctypes.data for array in outputs.values()]
        pointers += [None] if list(outputs) == ["corners"] else []
        status = self._run(rgb.ctypes.data, *pointers, self.workspace, self.threads)
        if status:
            raise LdrdeployError(f"The library refused to run, with status {status}.")
        return outputs
