import numpy as np
import pytest

from ldrdeploy import geometry
from ldrdeploy.core.errors import DataError
from ldrdeploy.data import load_dataset
from tests.data import writers
from tests.data.writers import TRUTH, image, percent, studio_annotation, studio_polygon, text

QUAD, OTHER = TRUTH["turned"], TRUTH["upright"]
RIGHT = studio_annotation(studio_polygon(QUAD), updated_at="2024-02-01T00:00:00Z")
WRONG = studio_annotation(studio_polygon(OTHER), updated_at="2024-03-01T00:00:00Z")


def task(*annotations, address="a.jpg", **fields):
    return {"data": {"image": address}, "annotations": annotations, **fields}


def load(folder, content, file="a.jpg"):
    image(folder / file)
    return load_dataset(text(folder / "export.json", content))


@pytest.mark.parametrize(
    ("address", "file"),
    [
        ("/data/upload/3/8f3c21d0-a.jpg", "8f3c21d0-a.jpg"),
        ("/data/upload/3/8f3c21d0-my_photo_1.jpg", "photos/my photo (1).jpg"),
        ("/data/upload/3/8f3c21d0-F%C3%BChrerschein.jpg", "Führerschein.jpg"),
        ("upload/3/8f3c21d0-a.jpg", "photos/a.jpg"),
        ("/data/local-files/?d=sets%5Cscans%5Ca%2Bb.jpg", "scans/a+b.jpg"),
        ("s3://bucket/scans/a.jpg", "scans/a.jpg"),
        ("https://files.example/scans/a.jpg?signature=1", "a.jpg"),
    ],
)
def test_addresses_lead_to_the_files_at_hand(tmp_path, address, file):
    assert load(tmp_path, [task(RIGHT, address=address)], file)[0].name == file


def test_only_an_upload_loses_its_prefix(tmp_path):
    with pytest.raises(DataError, match=r"20240301-a.jpg is not in"):
        load(tmp_path, [task(RIGHT, address="s3://bucket/20240301-a.jpg")])


@pytest.mark.parametrize(
    "labelled",
    [
        task(RIGHT, WRONG | {"was_cancelled": True}),
        task(RIGHT | {"ground_truth": True}, WRONG),
        task(RIGHT, WRONG | {"updated_at": "2024-01-01T00:00:00Z"}),
        task(RIGHT, predictions=[WRONG], drafts=[WRONG]),
        {"data": {"image": "a.jpg"}, "completions": [RIGHT]},
    ],
)
def test_which_annotation_counts(tmp_path, labelled):
    (sample,) = load(tmp_path, [labelled])
    np.testing.assert_allclose(sample.corners, QUAD)


@pytest.mark.parametrize(
    "unlabelled",
    [task(predictions=[WRONG]), task({"result": [], "was_cancelled": True})],
)
def test_a_task_without_a_label_is_not_a_frame_without_a_document(tmp_path, unlabelled):
    dataset = load(tmp_path, [task(RIGHT), unlabelled | {"data": {"image": "b.jpg"}}])
    assert len(dataset) == 1
    assert "never annotated were left out (export.json, task 2)" in dataset.notes[0]


def test_json_min_has_a_record_for_each_annotation(tmp_path):
    def record(quad, day):
        label = [studio_polygon(quad) | writers.STUDIO_SIZE]
        return {"image": "a.jpg", "id": 1, "label": label, "annotation_id": day, "updated_at": day}

    unlabelled = {"image": "b.jpg", "id": 2, "annotator": "", "annotation_id": None}
    (sample,) = load(tmp_path, [record(QUAD, 2), record(OTHER, 1), unlabelled])
    np.testing.assert_allclose(sample.corners, QUAD)


def test_a_damaged_cell_is_not_a_frame_without_a_document(tmp_path):
    records = writers.studio_records(tmp_path)
    records[1]["label"] = "see above"
    with pytest.raises(DataError, match="looks like Label Studio, but is not"):
        load_dataset(writers.csv_file(tmp_path / "export.csv", records))


def test_named_keypoints_inside_a_box(tmp_path):
    named = sorted(zip(geometry.CORNER_NAMES, percent(QUAD), strict=True))
    dots = [{"x": x, "y": y, "width": 0.3, "keypointlabels": [name]} for name, (x, y) in named]
    box = {"x": 1, "y": 1, "width": 98, "height": 98, "rectanglelabels": ["card"]}
    dataset = load(tmp_path, [task(studio_annotation(box, *dots))])
    np.testing.assert_allclose(dataset[0].corners, QUAD)
    assert dataset.own_corners


def test_a_region_and_its_separate_label_are_one_shape(tmp_path):
    outline = {"points": percent(QUAD)}
    dataset = load(tmp_path, task(studio_annotation(outline, outline | {"labels": ["bill"]})))
    assert dataset[0].class_name == "bill"
    assert not any("several shapes" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        ({"x": 1, "y": 1, "width": 9, "height": 9}, "only a bounding box"),
        ({"format": "rle", "rle": [0, 1]}, "painted mask"),
        ({"choices": ["card"]}, "no polygon and no keypoints"),
        ({"x": 1, "y": 1, "width": 0.3}, "1 keypoints"),
    ],
)
def test_regions_that_hold_no_corners_are_refused(tmp_path, value, message):
    with pytest.raises(DataError, match=message):
        load(tmp_path, [task(studio_annotation(value))])
