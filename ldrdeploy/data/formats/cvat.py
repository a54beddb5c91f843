"""CVAT's XML, for images and for video: polygons, points, skeletons and masks."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from xml.etree.ElementTree import Element

import numpy as np

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.files import is_media
from ldrdeploy.data.formats import run_lengths
from ldrdeploy.data.images import MAX_PIXELS
from ldrdeploy.data.label_file import LabelFile
from ldrdeploy.data.labels import (
    Dot,
    Label,
    Shape,
    has_placeholder,
    keypoints,
    unplaced_corner,
    with_dots,
)
from ldrdeploy.data.masks import Mask
from ldrdeploy.data.numbers import ungrouped
from ldrdeploy.geometry import UNIT_SQUARE, Points, Size

_Drawn = tuple[Element, str]
"""A shape's element, and its label."""
_MAX_FRAMES = 1_000_000


@dataclass(frozen=True)
class _Task:
    """A video or a batch of images. A project's export holds several."""

    clip: str
    frames: range
    """The numbers that the export gives to the task's frames."""
    offset: int
    """The number of the task's first frame in a project, where numbers continue from task to task.
    """
    video: str
    """The video to read the frames from. It is empty where they were exported as images."""
    size: Size | None
    mode: str


def read(source: LabelFile) -> list[Label] | None:
    root = source.xml
    if root.tag != "annotations":
        return None
    tasks = _tasks(source)
    tracks: dict[tuple[_Task, str], list[Element]] = defaultdict(list)
    for track in root.iterfind("track"):
        tracks[_task_of(track, tasks, source), track.get("subset", "")].append(track)
    labels = [label for key, own in tracks.items() for label in _tracked(source, *key, own)]
    uses = Counter(image.attrib["name"] for image in root.iterfind("image"))
    for image in root.iterfind("image"):
        name, subset = image.attrib["name"], image.get("subset", "")
        origin = f"{source.name}, {_in_subset(subset, name)}"
        size = ungrouped.size(image.get("width"), image.get("height"), origin)
        shapes = _shapes([(child, child.get("label", "")) for child in image], size, origin)
        if number := re.fullmatch(r"frame_(\d{6})", name):
            task = _task_of(image, tasks, source)
            labels.append(_video_frame(source, task, subset, int(number[1]), shapes, size))
        else:
            # A name that several subsets share means nothing without the subset's folder.
            paths = [*_exported(subset, name), *([name] if uses[name] == 1 else [])]
            labels.append(
                Label(source.path, origin, _in_subset(subset, name), shapes, size, paths=paths)
            )
    return labels


def _tasks(source: LabelFile) -> dict[str, _Task]:
    """The tasks by their ids. The export of one task or job may describe it anywhere in `meta`."""
    origin = source.name
    listed = source.xml.findall("meta//task")
    several = len(listed) > 1
    has_images = (source.path.parent / "images").is_dir()
    last = max((_frame(shape, origin) for shape in source.xml.iterfind("track/*")), default=0)
    offsets: Counter[str] = Counter()
    tasks = {}
    for meta in listed if several else source.xml.findall("meta") or [Element("meta")]:
        start = ungrouped.whole(meta.findtext(".//start_frame") or 0, origin)
        stop = ungrouped.whole(meta.findtext(".//stop_frame") or last, origin)
        step = re.search(r"step=(\d+)", meta.findtext(".//frame_filter") or "")
        subset, key = meta.findtext("subset") or "", meta.findtext("id") or ""
        offset = offsets[subset]
        frames = range(offset + start, offset + stop + 1, int(step[1]) if step else 1)
        offsets[subset] += start + frames.step * len(frames)
        video = (meta.findtext(".//source") or "").strip()
        width, height = (meta.findtext(f".//original_size/{side}") for side in ("width", "height"))
        tasks[key] = _Task(
            clip=f"{origin}#{key}" if several else origin,
            frames=frames,
            offset=offset,
            video=video if is_media(video) and not has_images else "",
            size=ungrouped.size(width, height, origin),
            mode=(meta.findtext(".//mode") or "").strip().lower(),
        )
    return tasks


def _task_of(element: Element, tasks: dict[str, _Task], source: LabelFile) -> _Task:
    if len(tasks) == 1:
        return next(iter(tasks.values()))
    if element.get("task_id") not in tasks:
        raise DataError(
            f"{source.name} joins several tasks, and does not say which one each frame belongs "
            "to. Export each task on its own."
        )
    return tasks[element.attrib["task_id"]]


def _tracked(source: LabelFile, task: _Task, subset: str, tracks: Sequence[Element]) -> list[Label]:
    """The frames of a task. One that no visible track passes through has no document.

    CVAT writes a visible track's shape on every frame, until the track is marked as outside or the
    task ends. It skips only the frames that were deleted, so those are left out here too.
    """
    origin = source.name
    if len(task.frames) > _MAX_FRAMES:
        raise DataError(f"{origin} is over the limit of a million frames for a video.")
    if task.mode == "annotation" and not any(source.path.parent.rglob("frame_??????.*")):
        raise DataError(
            f'{origin} was exported as "CVAT for video" from a task of images, so it does not '
            'name them. Export it as "CVAT for images".'
        )
    drawn: dict[int, list[_Drawn]] = defaultdict(list)
    skipped: set[int] = set()
    for track in tracks:
        shapes = {_frame(shape, origin): shape for shape in track}
        for frame, following in pairwise([*sorted(shapes), task.frames.stop]):
            if not _is_outside(shapes[frame]):
                drawn[frame].append((shapes[frame], track.get("label", "")))
                skipped.update(range(frame + 1, min(following, task.frames.stop, _MAX_FRAMES)))
    labels = []
    for frame in sorted({*task.frames, *drawn}):
        where = f"{origin}, {_in_subset(subset, f'frame {frame}')}"
        if frame in drawn or frame not in skipped:
            outlines = _shapes(drawn.get(frame, ()), task.size, where)
            labels.append(_video_frame(source, task, subset, frame, outlines, task.size))
        else:
            source.notes.add("Frames that a visible track skips were left out as deleted", where)
    return labels


def _video_frame(
    source: LabelFile, task: _Task, subset: str, frame: int, shapes: list[Shape], size: Size | None
) -> Label:
    """The label of one frame. Its image is like frame_000000.png, or else a frame of the video."""
    origin = f"{source.name}, {_in_subset(subset, f'frame {frame}')}"
    position = frame - task.offset
    if task.video:
        paths = [_in_subset(subset, task.video), task.video]
        return Label(
            source.path, origin, task.video, shapes, size, position, task.clip, paths=paths
        )
    name = f"frame_{frame:06}"
    return Label(
        source.path,
        origin,
        _in_subset(subset, name),
        shapes,
        size,
        position,
        task.clip,
        paths=_exported(subset, name),
        may_be_deleted=not shapes,
    )


def _exported(subset: str, name: str) -> list[str]:
    """Where CVAT puts an image, and where it is if that folder was renamed."""
    return [f"images/{_in_subset(subset, name)}", _in_subset(subset, name)]


def _in_subset(subset: str, name: str) -> str:
    return f"{subset}/{name}" if subset else name


def _frame(shape: Element, origin: str) -> int:
    return ungrouped.whole(shape.attrib["frame"], origin)


def _shapes(drawn: Iterable[_Drawn], size: Size | None, origin: str) -> list[Shape]:
    shapes, dots = [], []
    for element, name in drawn:
        if element.tag == "tag" or _is_outside(element):
            continue
        if element.tag == "skeleton":
            shapes.append(_skeleton(element.findall("points"), name, size, origin))
        elif element.tag == "mask":
            shapes.append(run_lengths.fitted(_mask(element, size, origin), name, origin))
        elif element.tag not in ("polygon", "polyline", "points"):
            shapes.append(Shape(UNIT_SQUARE, name, box=True))
        elif len(points := _points(element, origin)) == 1:
            dots.append(Dot(points, name, element.get("group_id")))
        else:
            shapes.append(Shape(points, name))
    return with_dots(shapes, dots, origin)


def _skeleton(joints: Sequence[Element], kind: str, size: Size | None, origin: str) -> Shape:
    points = np.concatenate([_points(joint, origin) for joint in joints])
    if has_placeholder(points, [_is_outside(joint) for joint in joints], size):
        raise unplaced_corner(origin)
    return keypoints(points, [joint.get("label", "") for joint in joints], kind, origin)


def _mask(element: Element, size: Size | None, origin: str) -> Mask:
    """CVAT encodes only the box round a mask. This puts it in its place in the image."""
    left, top, width, height = (
        ungrouped.whole(element.attrib[name], origin) for name in ("left", "top", "width", "height")
    )
    runs = [ungrouped.whole(run, origin) for run in element.attrib["rle"].split(",")]
    box = run_lengths.decode(runs, (width, height), origin)
    whole = size or (left + width + 1, top + height + 1)
    right, bottom = whole[0] - left - width, whole[1] - top - height
    if min(right, bottom) < 0 or whole[0] * whole[1] > MAX_PIXELS:
        raise DataError(f"{origin} is a run-length mask that does not fit its image.")
    return np.pad(box, ((top, bottom), (left, right)))


def _points(element: Element, origin: str) -> Points:
    return ungrouped.points(re.split("[,;]", element.attrib["points"].strip("; ")), origin)


def _is_outside(element: Element) -> bool:
    """Whether a shape is marked as outside. A skeleton is outside when all its points are."""
    if element.tag == "skeleton" and all(map(_is_outside, element.iterfind("points"))):
        return True
    return element.get("outside", "0").lower() in ("1", "true")
