"""Runs an artifact in Python as `runner.c` runs a library; see `protocol.py`.

    worker.py SCRIPT MODEL COMPUTE_UNITS FILE...          MODEL is JSON: [[width, height], outputs]

SCRIPT is a target's own file. It holds a class `Runner(*files, threads, compute_units)`, which is
the runner of `ldrdeploy.core.outputs` with four more members:

    nanoseconds       how long the last run took
    run()             runs the last frame again, and returns its nanoseconds
    profile(count)    `count` times in nanoseconds for each layer, by name; it may be empty
    instruction_set   what the engine chose to run on

Both files are copied to ssh hosts, so they import nothing of ldrdeploy and suit Python 3.9.
"""

from __future__ import annotations

import importlib.util
import json
import os
import platform
import re
import resource
import signal
import struct
import sys
import time
import zlib
from contextlib import suppress
from pathlib import Path
from typing import Any

OPEN, INFER, TIME, PROFILE, MEMORY = range(1, 6)


def import_script(path: str) -> Any:
    specification: Any = importlib.util.spec_from_file_location("script", path)
    script = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(script)
    return script


def peak_bytes() -> int:
    if sys.platform == "linux":  # There, getrusage starts from the parent's peak.
        return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def pin(cores: list[int]) -> None:
    if sys.platform == "linux" and cores:
        for thread in Path("/proc/self/task").iterdir():
            with suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)


def numbers(*values: int) -> bytes:
    return struct.pack(f"<{len(values)}Q", *values)


def name_bytes(name: str) -> bytes:
    return struct.pack("64s", name.encode())


def paced(runner: Any, count: int, period: int) -> list[int]:
    began, times = time.monotonic(), []
    for index in range(1, count + 1):
        if period:
            time.sleep(max(0, began + index * period / 1e9 - time.monotonic()))
        times.append(runner.run())
    return times


def main(script: str, model: str, compute_units: str, *files: str) -> None:
    (width, height), names = json.loads(model)
    requests, replies = sys.stdin.buffer, os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What libraries print stays out of the replies.
    while header := requests.read(16):
        operation, patience, count, period = struct.unpack("<4I", header)
        signal.alarm(patience)
        if operation == OPEN:
            *_, threads, mask = struct.unpack("<4I128s", requests.read(144))
            cores = [cpu for cpu in range(1024) if int.from_bytes(mask, "little") >> cpu & 1]
            # Processes that are to share one core load faster before they do.
            pin(cores if len(cores) > 1 else [])
            try:
                import numpy as np

                kind = import_script(script).Runner
            except ImportError as error:
                remedy = "install it there, or name another with --ssh-python"
                sys.exit(f"{sys.executable} lacks {error.name}: {remedy}.")
            before, began = peak_bytes(), time.perf_counter_ns()
            runner = kind(*map(Path, files), threads=threads, compute_units=compute_units)
            reply = numbers(time.perf_counter_ns() - began) + name_bytes(runner.instruction_set)
            if runner.provenance != "host":
                sys.exit(f"the artifact can only be simulated on {platform.machine()}")
        elif operation == INFER:
            frame = np.frombuffer(requests.read(height * width * 3), np.uint8)
            outputs = runner(frame.reshape(height, width, 3))
            pin(cores)  # An engine may start threads as late as its first run.
            reply = numbers(runner.nanoseconds)
            reply += b"".join(outputs[name].astype("<f4").tobytes() for name in names)
        elif operation == TIME:
            reply = numbers(*paced(runner, count, period))
        elif operation == PROFILE:
            layers = runner.profile(count).items()
            reply = b"".join(name_bytes(name) + numbers(*times) for name, times in layers)
        else:
            reply = numbers(peak_bytes() - before)
        replies.write(struct.pack("<4sII", b"LDR1", len(reply), zlib.adler32(reply)) + reply)
        replies.flush()
        signal.alarm(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
