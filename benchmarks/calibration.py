"""Time and peak memory of `ldrdeploy calibrate` for the Linux target, as the frames grow.

python -m benchmarks.calibration
"""

import tempfile
from pathlib import Path

from benchmarks import tool
from ldrdeploy.core.resources import SAMPLE_MODEL

CASES = {
    "256 frames": (256, None),
    "2,560 frames": (2560, None),
    "64 photos of 12 megapixels": (64, tool.PHOTO),
}


def main() -> None:
    print("| frames | wall s | CPU s | peak MB |\n|---|---|---|---|")
    for name, (count, size) in CASES.items():
        frames = tool.frames(count, size).parent
        with tempfile.TemporaryDirectory() as folder:
            flags = ["--calibration", frames, "--target", "linux", "--out", "calibrated"]
            command = ["-m", "ldrdeploy", "calibrate", SAMPLE_MODEL, *flags]
            wall, cpu, peak, _ = tool.measure(command, Path(folder))
        print(f"| {name} | {wall:.1f} | {cpu:.1f} | {peak:.0f} |", flush=True)


if __name__ == "__main__":
    main()
