"""SmartDoc 2015's ground truth: `tax002.gt.xml`, for the video `tax002.avi`."""

from pathlib import PureWindowsPath

from ldrdeploy.core.errors import DataError
from ldrdeploy.data.label_file import LabelFile
from ldrdeploy.data.labels import Label, keypoints
from ldrdeploy.data.numbers import ungrouped


def read(source: LabelFile) -> list[Label] | None:
    root = source.xml
    if root.tag != "ground_truth":
        return None
    # The label files name an .mp4 where the dataset has an .avi, so the extension is ignored.
    named = PureWindowsPath((root.findtext("source_sample_file") or "").strip())
    own = source.path.name.lower().endswith(".gt.xml") or not named.name
    video = source.path.name.partition(".")[0] if own else named.stem
    kind = video.rstrip("0123456789")
    labels = []
    for frame in root.iter("frame"):
        origin = f"{source.name}, frame {frame.attrib['index']}"
        index = ungrouped.whole(frame.attrib["index"], origin)
        if index == 0:
            raise DataError(f"{origin}: SmartDoc counts frames from 1.")
        shapes = []
        if frame.get("rejected", "").strip().lower() not in ("true", "1"):
            corners = [point.attrib for point in frame.iter("point")]
            points = ungrouped.points([corner[axis] for corner in corners for axis in "xy"], origin)
            shapes = [keypoints(points, [corner["name"] for corner in corners], kind, origin)]
        labels.append(Label(source.path, origin, video, shapes, position=index - 1))
    return labels
