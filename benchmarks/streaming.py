"""Time and peak memory of `evaluate` and `locate` on a set the size of SmartDoc.

python -m benchmarks.streaming [--frames 25000] [--size 1920x1080] [--video]
"""

import os
import tempfile
from pathlib import Path

import click
import cv2
import numpy as np

from benchmarks.tool import measure
from ldrdeploy.cli.values import Size
from ldrdeploy.core.resources import SAMPLE_MODEL
from ldrdeploy.sample import scene

MEMORY_GOAL_MB = 1000
_CLIP_FRAMES = 125
_SCENES = 5


def write_frames(folder: Path, count: int, size: tuple[int, int], video: bool) -> None:
    """Clips that are hard links to one, so that the set takes no room; each is decoded anew."""
    drawn = [scene(np.random.default_rng(seed), "plain") for seed in range(_SCENES)]
    pictures = [cv2.resize(rgb[..., ::-1], size) for rgb, _, _ in drawn]
    if video:
        writer = cv2.VideoWriter(
            str(folder / ".clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 25, size
        )
        for index in range(_CLIP_FRAMES):
            writer.write(pictures[index % _SCENES])
        writer.release()
    for index, picture in enumerate(pictures):
        cv2.imwrite(str(folder / f".{index}.jpg"), picture, [cv2.IMWRITE_JPEG_QUALITY, 85])
    rows = ["image,frame,tl_x,tl_y,bl_x,bl_y,br_x,br_y,tr_x,tr_y"]
    for index in range(count):
        clip, position = divmod(index, _CLIP_FRAMES)
        name = f"{clip}.mp4" if video else f"{clip}/frame_{position}.jpg"
        if not (folder / name).exists():
            (folder / name).parent.mkdir(exist_ok=True)
            os.link(folder / (".clip.mp4" if video else f".{index % _SCENES}.jpg"), folder / name)
        rgb, corners, _ = drawn[index % _SCENES]
        cells = [""] * 8 if corners is None else (corners / rgb.shape[1::-1] * size).round(2).flat
        rows.append(",".join(map(str, [name, position, *cells])))
    (folder / "labels.csv").write_text("\n".join(rows))


@click.command()
@click.option("--frames", default=25_000)
@click.option("--size", type=Size(), default="1920x1080")
@click.option("--video", is_flag=True, help="MPEG-4 clips instead of JPEG files.")
def main(frames: int, size: tuple[int, int], video: bool) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_frames(Path(scratch), frames, size, video)
        peaks = []
        for command, *rest in (["evaluate", "--data", "labels.csv"], ["locate", "."]):
            arguments = ["-m", "ldrdeploy", command, SAMPLE_MODEL, *rest]
            wall, cpu, peak, status = measure(arguments, Path(scratch))
            if status:
                raise click.ClickException(f"ldrdeploy {command} failed.")
            peaks.append(peak)
            click.echo(
                f"{command:8}  {wall:6.1f} s  {1000 * cpu / frames:6.2f} ms of CPU a frame  "
                f"{cpu / wall:.2f} cores busy  {peak:4.0f} MB"
            )
    if max(peaks) > MEMORY_GOAL_MB:
        raise click.ClickException(f"The goal is {MEMORY_GOAL_MB} MB.")


if __name__ == "__main__":
    main()
