"""How often the latency gate errs on this host, and how long a verdict takes.

    python -m benchmarks.gate [--release RELEASE] [--trials 100] [--case NAME]...

Every trial is a whole `gate --latency-only` of the `linux` library, with the default limit of 5%.
"""

import argparse
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median

from ldrdeploy.codegen.library import toolchain
from ldrdeploy.core.resources import TARGET_SOURCES
from ldrdeploy.devices import programs
from ldrdeploy.measure.job import Request
from ldrdeploy.pipeline.results import run_on_devices
from ldrdeploy.records.release import Release, file_record
from ldrdeploy.records.verdict import Status

CASES = {
    "same": (False, False),
    "same-noisy": (False, True),
    "slower": (True, False),
    "slower-noisy": (True, True),
}
"""Whether the candidate is 10% slower, and whether there is a noisy neighbour."""

SLOWER = """
/* Runs the real library, and then waits for a tenth of the time that it took. */
#include "system.h"
#include "loader.h"
#define EXPORT __attribute__((visibility("default")))
static int (*run)(void *, void *, void *, void *);
void start(void) {}
EXPORT size_t ldrnet_workspace_bytes(void) {
  static size_t page_size[] = {PAGE_SIZE_KEY, 4096, 0};
  auxiliary = page_size;
  load(REAL);
  run = find("ldrnet", "_run");
  return ((size_t (*)(void))find("ldrnet", "_workspace_bytes"))();
}
EXPORT char *ldrnet_instruction_set(void) {
  return ((char *(*)(void))find("ldrnet", "_instruction_set"))();
}
EXPORT int ldrnet_run(void *rgb, void *corners, void *scores, void *workspace) {
  uint64_t began = __builtin_ia32_rdtsc();
  int status = run(rgb, corners, scores, workspace);
  uint64_t until = began + (__builtin_ia32_rdtsc() - began) * 11 / 10;
  while (__builtin_ia32_rdtsc() < until) {}
  return status;
}
"""

NEIGHBOUR = """
import random, time, numpy
memory, matrix = numpy.ones(1 << 23), numpy.ones((200, 200))
while True:
    work = random.choice([memory.copy, lambda: matrix @ matrix, lambda: time.sleep(0.01)])
    until = time.monotonic() + random.expovariate(3)
    while time.monotonic() < until:
        work()
"""
"""Streams memory, computes or rests, for random spells."""


def slowed(release: Release, folder: Path) -> Release:
    name = "linux/x86_64/libldrnet.so"
    shutil.copytree(release.folder, folder)
    (source := folder / "slower.c").write_text(SLOWER)
    flags = [f"-I{TARGET_SOURCES / 'runner'}", f'-DREAL="{(release.folder / name).resolve()}"']
    code = toolchain.compile_c(
        source, programs.TRIPLES["x86_64"], folder / "slower.o", [*flags, "-fno-builtin"]
    )
    toolchain.link("-shared", "-Bsymbolic", code, "-o", folder / name)
    files = release.manifest.files | {name: file_record(folder / name)}
    return Release(folder, release.manifest.model_copy(update={"files": files}))


@contextmanager
def neighbour() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", NEIGHBOUR]) as process:
        try:
            yield
        finally:
            process.kill()


def trials(candidate: Release, baseline: Release, count: int) -> str:
    verdicts, seconds, slowdowns = Counter(), [], []
    for _ in range(count):
        began = time.monotonic()
        verdict = run_on_devices(
            Request("gate", candidate, baseline, targets=("linux",)), ["local"]
        ).verdict
        seconds.append(time.monotonic() - began)
        (check,) = (one for one in verdict.checks if one.gate == "max-slowdown")
        verdicts[check.status] += 1
        print(f"{seconds[-1]:.1f} s, {check.status}: {check.message}", file=sys.stderr)
        slowdowns += [check.measured.value] if check.measured else []
    counts = ", ".join(f"{verdicts[status]} {status}" for status in Status)
    return (
        f"{counts}; slowdown {min(slowdowns):+.1%} to {max(slowdowns):+.1%}; "
        f"median {median(seconds):.1f} s, longest {max(seconds):.1f} s"
    )


def ldrdeploy(*words: str | Path) -> int:
    command = [sys.executable, "-m", "ldrdeploy", *words]
    return subprocess.run(command, stdout=subprocess.DEVNULL).returncode


def whole_command(release: Path, out: Path) -> str:
    seconds, gate = [], ("gate", release, "--baseline", release, "--device=local", "--latency-only")
    for _ in range(5):
        began = time.monotonic()
        ldrdeploy(*gate, "--out", out)
        seconds.append(time.monotonic() - began)
    return f"the whole command, on every local artifact: median {median(seconds):.1f} s of 5"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--release", type=Path, help="by default, the sample's")
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--case", action="append", choices=CASES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = arguments.release or Path(scratch, "sample")
        if not arguments.release:
            ldrdeploy("release", "--sample", "--target=linux", "--target=openvino", "--out", folder)
        release = Release.open(folder)
        slower = slowed(release, Path(scratch, "slower"))
        if not arguments.case:
            print(whole_command(folder, Path(scratch, "results")), flush=True)
        for case in arguments.case or CASES:
            is_slower, noisy = CASES[case]
            with ExitStack() as stack:
                for _ in range(2 * noisy):
                    stack.enter_context(neighbour())
                outcome = trials(slower if is_slower else release, release, arguments.trials)
            print(f"{case}: {outcome}", flush=True)


if __name__ == "__main__":
    main()
