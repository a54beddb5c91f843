import pytest

from ldrdeploy.core.errors import DataError
from ldrdeploy.data import load_dataset
from tests.data.writers import TRUTH, counting_video, cvat_polygon, image, joined, text

QUAD, OTHER = TRUTH["upright"], TRUTH["turned"]


def track(states, quad=QUAD, first=0, attributes=""):
    """On each frame, the shape is visible (v), outside (o) or not written (-)."""
    shapes = "".join(
        cvat_polygon(quad, f'frame="{frame}" outside="{int(state == "o")}"')
        for frame, state in enumerate(states, first)
        if state != "-"
    )
    return f'<track label="card" {attributes}>{shapes}</track>'


def task(stop, key=1, video="desk.avi", more=""):
    fields = f"<id>{key}</id><stop_frame>{stop}</stop_frame><source>{video}</source>"
    return f"<task>{fields}{more}</task>"


def project(*tasks):
    return f"<project><tasks>{''.join(tasks)}</tasks></project>"


def load(folder, meta, body):
    content = f"<annotations><meta>{meta}</meta>{body}</annotations>"
    return load_dataset(text(folder / "annotations.xml", content))


def documents(dataset):
    return {s.name: None if s.corners is None else s.corners.tolist() for s in dataset}


@pytest.mark.parametrize(
    ("tracks", "expected"),
    [
        (["vv--vv"], "DD--DD"),
        (["vv--o-"], "DD--nn"),
        (["-vvv--"], "nDDD--"),
        (["vo--vv"], "DnnnDD"),
        (["vo----", "---v-v"], "DnnD-D"),
        (["v--vvv", "vo----"], "D--DDD"),
    ],
)
def test_frames_that_a_visible_track_skips_were_deleted(tmp_path, tracks, expected):
    """D is a document, n is none, and - is left out."""
    counting_video(tmp_path / "desk.avi", 6)
    dataset = load(tmp_path, task(5), "".join(map(track, tracks)))
    found = {sample.position: "n" if sample.corners is None else "D" for sample in dataset}
    assert "".join(found.get(frame, "-") for frame in range(6)) == expected
    assert any("deleted" in note for note in dataset.notes) == ("-" in expected)


def test_a_frame_step_is_not_a_deletion(tmp_path):
    counting_video(tmp_path / "desk.avi", 8)
    more = "<start_frame>1</start_frame><frame_filter>step=2</frame_filter>"
    dataset = load(tmp_path, task(7, more=more), track("-v-v-o"))
    assert ([sample.position for sample in dataset], dataset.notes) == ([1, 3, 5, 7], ())


def test_a_skeleton_is_outside_when_its_points_are(tmp_path):
    def skeleton(frame, outside):
        joints = "".join(f'<points outside="{outside}" points="{joined(at)}"/>' for at in QUAD)
        return f'<skeleton frame="{frame}">{joints}</skeleton>'

    counting_video(tmp_path / "desk.avi")
    dataset = load(tmp_path, task(3), f"<track>{skeleton(0, 0)}{skeleton(2, 1)}</track>")
    assert documents(dataset) == {"desk.avi#0": QUAD, "desk.avi#2": None, "desk.avi#3": None}


def test_an_empty_frame_that_was_not_exported_was_deleted(tmp_path):
    for frame in (1, 2, 3):
        image(tmp_path / "images" / f"frame_{frame:06}.png")
    assert list(documents(load(tmp_path, task(3), track("-vo"))).values()) == [QUAD, None, None]
    with pytest.raises(DataError, match="frame_000000 is not in"):
        load(tmp_path, task(3), track("vvo"))


def on_image(name, subset, quad):
    return f'<image name="{name}" subset="{subset}">{cvat_polygon(quad, "")}</image>'


def test_subsets_that_share_file_names(tmp_path):
    image(tmp_path / "images/Train/a.jpg"), image(tmp_path / "images/Test/a.jpg")
    body = on_image("a.jpg", "Train", QUAD) + on_image("a.jpg", "Test", OTHER)
    expected = {"images/Train/a.jpg": QUAD, "images/Test/a.jpg": OTHER}
    assert documents(load(tmp_path, "", body)) == expected
    (tmp_path / "images/Test/a.jpg").unlink()
    with pytest.raises(DataError, match=r"the image Test/a.jpg is not in"):
        load(tmp_path, "", body)


def test_a_subset_needs_no_folder_where_names_are_unique(tmp_path):
    image(tmp_path / "photos" / "a.jpg")
    assert documents(load(tmp_path, "", on_image("a.jpg", "Test", QUAD))) == {"photos/a.jpg": QUAD}


def test_a_project_numbers_frames_on_from_task_to_task_in_a_subset(tmp_path):
    tasks = [(1, "a.avi", "Test", 0), (2, "b.avi", "Train", 0), (3, "c.avi", "Train", 2)]
    meta = project(*(task(1, key, video, f"<subset>{s}</subset>") for key, video, s, _ in tasks))
    body = "".join(
        track("vo", QUAD, first, f'task_id="{key}" subset="{s}"') for key, _, s, first in tasks
    )
    for _, video, _, _ in tasks:
        counting_video(tmp_path / video, 2)
    expected = {f"{v}.avi#{n}": quad for v in "abc" for n, quad in enumerate([QUAD, None])}
    assert documents(load(tmp_path, meta, body)) == expected

    names = [f"images/{s}/frame_{first + n:06}.png" for *_, s, first in tasks for n in (0, 1)]
    for name in names:
        image(tmp_path / name)
    dataset = load(tmp_path, meta, body)
    assert documents(dataset) == dict(zip(names, [QUAD, None] * 3, strict=True))
    assert len({sample.clip for sample in dataset}) == 3


def test_tracks_on_a_task_of_images_ask_for_the_other_export(tmp_path):
    image(tmp_path / "images" / "a.jpg")
    with pytest.raises(DataError, match='Export it as "CVAT for images"'):
        load(tmp_path, task(0, video="", more="<mode>annotation</mode>"), track("v"))
