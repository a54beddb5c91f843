"""Our library for this machine's processor, and the leanest calls of it."""

import subprocess
import sys
from collections.abc import Callable
from ctypes import c_int, c_void_p
from functools import partial

import click
import numpy as np

from benchmarks.peak import peak_loop
from benchmarks.timing import Times
from benchmarks.workload import Workload
from ldrdeploy.codegen.isa import ARCHITECTURES
from ldrdeploy.codegen.library.linking import link_library
from ldrdeploy.codegen.library.loader import HOST_MACHINE
from ldrdeploy.codegen.library.model import compile_model
from ldrdeploy.codegen.library.runner import LibraryRunner
from ldrdeploy.codegen.plan import FusedKernel
from ldrdeploy.graph import ops

_PROCESSES = 15
_FIRST_RESULT = """
import ctypes, mmap, sys, time
path, function, pixels, *sizes = sys.argv[1:]
maps = [mmap.mmap(-1, int(size), mmap.MAP_PRIVATE) for size in sizes]
pointers = [ctypes.byref(ctypes.c_char.from_buffer(one)) for one in maps]
rgb = b"\\x80" * int(pixels)
start = time.perf_counter()
status = ctypes.CDLL(path)[function](rgb, *pointers)
print(time.perf_counter() - start)
sys.exit(status)
"""


class Library:
    """Holds one instruction set, to save compiling: `forced`, or the best that this CPU has."""

    def __init__(self, work: Workload, forced: str | None = None) -> None:
        self.graph, self.path = work.quantized(), work.folder / "libldrnet.so"
        host = ARCHITECTURES[HOST_MACHINE]
        for isa in reversed(host.instruction_sets):
            if forced in (None, isa.name):
                model = compile_model(self.graph, host, [isa])
                link_library(model, "ldrnet", "linux", self.path)
                self.program, self.runner = model.program, LibraryRunner(self.path)
                if self.runner.instruction_set:
                    break
        else:
            raise click.UsageError(f"This CPU lacks the instruction set {forced}.")
        self.peak, self._peak_multiply_adds = peak_loop(isa.name, work.folder)
        self.multiply_adds = sum(node.multiply_adds for node in work.graph.nodes)
        self._team = LibraryRunner(self.path, threads=2)
        self._image = np.ascontiguousarray(work.calibration[0]).ctypes.data_as(c_void_p)

    def call(self, threads: int = 1) -> Callable[[], int]:
        """One inference through the public C function, on one thread or two."""
        shapes = self.runner.shapes
        name = "run_mask" if "mask" in shapes else "run"
        outputs = [
            np.empty(shape, np.float32).ctypes.data_as(c_void_p) for shape in shapes.values()
        ]
        outputs += [c_void_p()] * (list(shapes) == ["corners"])
        if threads == 1:
            return self._bind(name, self._image, *outputs, c_void_p(self.runner.workspace))
        workspace = c_void_p(self._team.workspace)
        return self._bind(f"{name}_threads", self._image, *outputs, workspace, c_int(threads))

    def step(self, number: int) -> Callable[[], int]:
        return self._bind("run_step", c_int(number), self._image, c_void_p(self.runner.workspace))

    def first_result_ms(self) -> float:
        """From loading the library to its first result, as the median over fresh processes."""
        runner, is_mask = self.runner, "mask" in self.runner.shapes
        names = ["mask"] if is_mask else ["corners", "scores"]
        output_bytes = [4 * np.prod(runner.shapes.get(name, 1)) for name in names]
        sizes = 3 * runner.width * runner.height, *output_bytes, runner.workspace_bytes
        function = "ldrnet_run_mask" if is_mask else "ldrnet_run"
        command = [sys.executable, "-S", "-c", _FIRST_RESULT, self.path, function, *map(str, sizes)]
        return 1e3 * np.median([float(subprocess.check_output(command)) for _ in range(_PROCESSES)])

    def share_of_peak(self, count: int, times: Times, peak_times: Times) -> str:
        """Of `count` multiply-adds done in `times`, against the peak loop of the same rounds."""
        return f"{np.median(count / times * peak_times) / self._peak_multiply_adds:.0%}"

    def _bind(self, name: str, *arguments: c_void_p | c_int) -> Callable[[], int]:
        return partial(self.runner.function(name, c_int, *map(type, arguments)), *arguments)


def describe(fused: FusedKernel) -> str:
    """Such as "1x1 to 48, depthwise 3x3/2, 1x1 to 8 at 56x56"."""
    words = []
    for node in fused.nodes:
        if isinstance(op := node.op, ops.Conv):
            window = "{}x{}".format(*op.kernel) + (f"/{op.strides[1]}" if op.strides[1] > 1 else "")
            words.append(f"depthwise {window}" if op.depthwise else f"{window} to {len(op.weight)}")
        else:
            words.append(getattr(op, "kind", type(op).__name__.lower()))
    return f"{', '.join(words)} at {fused.result.shape.width}x{fused.result.shape.height}"
