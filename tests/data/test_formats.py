import json

import numpy as np
import pytest
from PIL import Image

from ldrdeploy import geometry
from ldrdeploy.core.errors import DataError
from ldrdeploy.data import frames, load_dataset
from ldrdeploy.data.formats import run_lengths
from ldrdeploy.data.masks import draw_mask, mask_iou, read_mask
from tests.data import writers
from tests.data.writers import SIZE, TRUTH, image, text

EXPECTED = geometry.stack(list(TRUTH.values()))
QUAD = TRUTH["upright"]
FORMATS = [
    (writers.plain_csv, "CSV", True, "1"),
    (writers.authors, "CSV", True, "1"),
    (writers.smartdoc_csv, "CSV", True, "tax"),
    (writers.smartdoc_xml, "SmartDoc XML", True, "tax"),
    (writers.midv500, "MIDV", True, "01_alb_id"),
    (writers.midv2020, "VIA", True, "alb_id"),
    (writers.coco_keypoints, "COCO", True, "passport"),
    (writers.coco_polygons, "COCO", False, "passport"),
    (writers.cvat_polygons, "CVAT", False, "card"),
    (writers.cvat_skeletons, "CVAT", True, "card"),
    (writers.cvat_tracks, "CVAT", False, "card"),
    (writers.labelme, "LabelMe", False, "card"),
    (writers.yolo_pose, "YOLO", False, "card"),
    (writers.yolo_polygons, "YOLO", False, "card"),
    (writers.via_csv, "VIA", False, "card"),
    (writers.label_studio, "Label Studio", False, "card"),
    (writers.label_studio_min, "Label Studio", False, "card"),
    (writers.label_studio_csv, "Label Studio", False, "card"),
]
WRITERS = [entry[0] for entry in FORMATS]


def corners_of(path):
    return geometry.stack([sample.corners for sample in load_dataset(path)])


@pytest.mark.parametrize(("write", "name", "own_corners", "kind"), FORMATS)
def test_every_format_gives_the_same_frames(tmp_path, write, name, own_corners, kind):
    path = write(tmp_path)
    for given in {path, tmp_path}:
        dataset = load_dataset(given)
        assert (dataset.format, dataset.own_corners) == (name, own_corners)
        assert [sample.class_name for sample in dataset] == [kind] * 3 + [""]
        assert {sample.size for sample in dataset} == {SIZE}
        assert not any(str(tmp_path) in note for note in dataset.notes)
        np.testing.assert_allclose(corners_of(given), EXPECTED, atol=1e-3)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("write", WRITERS)
def test_every_format_as_windows_saves_it(tmp_path, write, encoding):
    path = write(tmp_path)
    for file in tmp_path.rglob("*"):
        if file.suffix in (".csv", ".txt", ".json", ".xml", ".yaml"):
            content = file.read_text() + "\n\n"
            content = content if file.suffix == ".yaml" else content.upper()
            file.write_text(content, encoding, newline="\r\n")
    np.testing.assert_allclose(corners_of(path), EXPECTED, atol=1e-3)


@pytest.mark.parametrize("write", WRITERS)
def test_a_label_whose_image_is_missing_is_named(tmp_path, write):
    path = write(tmp_path)
    load_dataset(path)[1].path.unlink()
    with pytest.raises(DataError, match=r"the (image|video) .+ is not in"):
        load_dataset(path)


@pytest.mark.parametrize("write", [writers.smartdoc_xml, writers.cvat_tracks])
def test_labels_meet_their_own_frames_of_a_video(tmp_path, write):
    dataset = load_dataset(write(tmp_path))
    reds = [frame.rgb[..., 0].mean() for frame in frames(dataset, (8, 8))]
    assert reds == pytest.approx([0, 20, 40, 60], abs=5)
    assert len({sample.clip for sample in dataset}) == 1


def test_labels_that_outlast_their_video_are_refused(tmp_path):
    path = writers.smartdoc_xml(tmp_path)
    writers.counting_video(tmp_path / "tax001.avi", 2)
    with pytest.raises(DataError, match="ends after 2 frames"):
        load_dataset(path)


def test_a_format_is_known_by_its_content_and_not_its_name(tmp_path):
    path = writers.cvat_polygons(tmp_path).rename(tmp_path / "export.dat")
    assert load_dataset(path).format == "CVAT"


def test_a_folder_with_two_formats_asks_for_one(tmp_path):
    writers.plain_csv(tmp_path), writers.cvat_polygons(tmp_path)
    with pytest.raises(DataError, match=r"CVAT in annotations.xml; CSV in labels.csv"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("write", "file", "content", "message"),
    [
        (writers.labelme, "json/1.json", '{"shapes": [', "1.json is not valid JSON"),
        (writers.labelme, "json/1turned.json", "{}", "1turned.json is not in the format"),
        (writers.labelme, "json/1.json", '{"imagePath": "a", "shapes": [{}]}', "lacks 'points'"),
        (writers.yolo_pose, "labels/val/1.txt", "0 .5 .5 .2 .2", "only a bounding box"),
        (writers.yolo_pose, "labels/val/1.txt", "0 .5 .5 .2 .2 .4 .4", "It has 7 numbers"),
        (writers.yolo_pose, "labels/val/1.txt", "0 .5 .5 .2 oops .4 .4 .1 .1", "'oops' is not a"),
        (writers.yolo_pose, "labels/val/1.txt", "card .1 .1 .1 .9 .9 .9 .9 .1", "'card' is not a"),
        (writers.yolo_pose, "labels/val/1.txt", "nonsense", "1.txt is not in the format"),
        (
            writers.yolo_pose,
            "labels/val/1.txt",
            "0 .5 .5 .2 .2 .4 .4 2 .6 .4 2 .6 .6 2 0 0 0",
            "line 1 leaves a corner unlabelled",
        ),
        (writers.cvat_polygons, "annotations.xml", "<annotations><image>", "not valid XML"),
        (writers.cvat_polygons, "annotations.xml", "<annotations/>", "lists no frames"),
    ],
)
def test_one_damaged_file_is_named_and_never_dropped(tmp_path, write, file, content, message):
    write(tmp_path)
    text(tmp_path / file, content)
    with pytest.raises(DataError, match=message):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("annotation", "message"),
    [
        ({"bbox": [1, 2, 3, 4]}, "only a bounding box"),
        ({"segmentation": {"counts": "abc"}}, "run-length mask"),
        ({"keypoints": [9, 9, 2, 90, 9, 2, 90, 90, 2, 0, 0, 0]}, "corner unlabelled"),
        ({"keypoints": [9, 9, 2] * 17}, "17 keypoints"),
        ({"segmentation": [[9, 9, 90, 9, 90, 90]]}, "not the corners of a convex"),
        ({"bbox": [1, 2, 3, 4], "segmentation": [[]]}, "only a bounding box"),
        ({"keypoints": [9, 9, 2, 90, 9, 2, 90, 90, 2, 9, 90, 0]}, "corner unlabelled"),
        ({"image_id": 99}, "image 99, which is not listed"),
    ],
)
def test_coco_that_holds_no_corners_says_so(tmp_path, annotation, message):
    with pytest.raises(DataError, match=message):
        load_dataset(writers.coco(tmp_path, lambda _: annotation))


def test_coco_keypoints_marked_as_unlabelled_count_where_they_lie_outside(tmp_path):
    def marked(quad):
        return {"keypoints": [v for x, y in quad for v in (x, y, 2 * (x > 0 and y < SIZE[1]))]}

    np.testing.assert_allclose(corners_of(writers.coco(tmp_path, marked)), EXPECTED)


def test_a_coco_document_that_a_finger_cuts_in_two_is_whole(tmp_path):
    left, right = [20, 20, 20, 180, 140, 180, 140, 20], [170, 20, 170, 180, 300, 180, 300, 20]
    speck = [2, 2, 2, 4, 4, 4]
    path = writers.coco(tmp_path, lambda _: {"segmentation": [left, speck, right]})
    whole = [[20, 20], [20, 180], [300, 180], [300, 20]]
    np.testing.assert_allclose(geometry.order_by_position(corners_of(path)[0]), whole)


def runs_of(mask):
    changes = np.flatnonzero(np.diff(mask.ravel(), prepend=False))
    return np.diff([0, *changes, mask.size]).tolist()


def test_run_length_masks(tmp_path):
    def coco(quad):
        runs = runs_of(draw_mask(np.divide(quad, SIZE), SIZE).T)
        return {"segmentation": {"counts": runs, "size": SIZE[::-1]}}

    def cvat(quad):
        mask = draw_mask(np.divide(quad, SIZE), SIZE)
        (top, left), (bottom, right) = np.argwhere(mask).min(0), np.argwhere(mask).max(0) + 1
        box = f'left="{left}" top="{top}" width="{right - left}" height="{bottom - top}"'
        return f'<mask rle="{writers.joined(runs_of(mask[top:bottom, left:right]), ", ")}" {box}/>'

    for path in (writers.coco(tmp_path / "a", coco), writers.cvat(tmp_path / "b", cvat)):
        assert (geometry.jaccard(EXPECTED, corners_of(path)) > 0.995).all()


def test_cocos_compressed_runs():
    assert run_lengths.from_coco_text("5X17kNi0") == [5, 40, 7, 3, 32]


@pytest.mark.parametrize("write", [writers.via_csv, writers.label_studio_csv])
def test_a_tools_csv_after_a_spreadsheet_has_had_it(tmp_path, write):
    path = write(tmp_path)
    text(path, "sep=,\nCards\n" + path.read_text().replace(',"', ', " ') + "  \n,,\n")
    np.testing.assert_allclose(corners_of(path), EXPECTED)


def test_via_points(tmp_path):
    image(tmp_path / "a.jpg")
    regions = [
        {"shape_attributes": {"name": "point", "cx": x, "cy": y}, "region_attributes": {"is": name}}
        for name, (x, y) in sorted(zip(geometry.CORNER_NAMES, TRUTH["turned"], strict=True))
    ]
    path = text(tmp_path / "via.json", {"a.jpg1": {"filename": "a.jpg", "regions": regions}})
    assert corners_of(path)[0].tolist() == TRUTH["turned"]


def test_a_set_may_lie_below_a_folder_called_labels(tmp_path):
    for name in ("one", "two"):
        writers.label_studio(tmp_path / "labels" / name)
    assert load_dataset(tmp_path / "labels" / "one")[0].name == "images/upright.jpg"


def labelme_of(folder, shapes, size=SIZE):
    content = {"imagePath": "a.jpg", "imageWidth": size[0], "imageHeight": size[1]}
    return load_dataset(text(folder / "a.json", content | {"shapes": shapes}))


def test_fields_inside_a_document_are_not_the_document(tmp_path):
    image(tmp_path / "a.jpg")
    field = [[100, 100], [100, 120], [150, 120], [150, 100]]
    dataset = labelme_of(tmp_path, [{"points": field}, {"points": [*QUAD, QUAD[0]]}])
    assert dataset[0].corners.tolist() == QUAD
    assert dataset[0].outline is None
    assert "the largest is the document (a.json)" in dataset.notes[0]


def test_named_points_are_put_in_order(tmp_path):
    image(tmp_path / "a.jpg")
    named = sorted(
        zip(("top left", "Bottom-Left", "br", "right_top"), TRUTH["turned"], strict=True)
    )
    dataset = labelme_of(
        tmp_path, [{"label": n, "points": [p], "shape_type": "point"} for n, p in named]
    )
    assert dataset[0].corners.tolist() == TRUTH["turned"]
    assert dataset.own_corners


def test_four_landmarks_inside_an_outline_are_not_the_document(tmp_path):
    image(tmp_path / "a.jpg")
    marks = [[100, 100], [100, 120], [150, 120], [150, 100]]
    dots = [{"label": "hole", "points": [point], "shape_type": "point"} for point in marks]
    assert labelme_of(tmp_path, [*dots, {"points": QUAD}])[0].corners.tolist() == QUAD


def test_grouped_points_are_several_documents(tmp_path):
    image(tmp_path / "a.jpg")
    dots = [
        {"points": [point], "shape_type": "point", "group_id": group}
        for group, quad in enumerate([np.divide(QUAD, 4).tolist(), QUAD])
        for point in quad
    ]
    assert labelme_of(tmp_path, dots)[0].corners.tolist() == QUAD


def test_a_rounded_outline_gives_corners_and_keeps_its_shape(tmp_path):
    image(tmp_path / "a.jpg")
    quad = np.array(QUAD)
    cut = [0.93 * quad[i] + 0.07 * quad[(i + step) % 4] for i in range(4) for step in (-1, 1)]
    dataset = labelme_of(tmp_path, [{"points": np.array(cut).tolist()}])
    np.testing.assert_allclose(dataset[0].corners, quad, atol=0.1)
    mask = next(frames(dataset, SIZE)).mask(SIZE)
    np.testing.assert_array_equal(mask, draw_mask(np.divide(cut, SIZE), SIZE))


def test_labels_follow_an_image_that_was_resized(tmp_path):
    image(tmp_path / "a.jpg", (160, 100))
    np.testing.assert_allclose(labelme_of(tmp_path, [{"points": QUAD}])[0].corners * 2, QUAD)
    with pytest.raises(DataError, match=r"made on an image of 300x300, but a.jpg is 160x100"):
        labelme_of(tmp_path, [{"points": QUAD}], (300, 300))


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_from_a_tool_that_ignored_exif_are_turned(tmp_path, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    stored = draw_mask(np.divide(TRUTH["outside"], SIZE), SIZE).astype(np.uint8) * 255
    Image.fromarray(stored).save(tmp_path / "a.jpg", exif=exif)
    frame = next(frames(labelme_of(tmp_path, [{"points": TRUTH["outside"]}]), None))
    assert mask_iou(frame.mask(SIZE[::-1]), frame.rgb[..., 0] > 127) > 0.999


PORTRAIT = [[30, 40], [25, 290], [170, 295], [175, 35]]
CENTRAL = [[30, 40], [25, 180], [170, 185], [175, 35]]
OVER_THE_EDGE = [[30, 40], [25, 180], [170, 185], [240, 35]]


def on_turned_photos(folder, quads, size=""):
    """The photos are stored as 320x200, and shown as 200x320."""
    exif = Image.Exif()
    exif[0x0112] = 6
    rows = [writers.HEADER + ",image_width,image_height"]
    for index, quad in enumerate(quads):
        image(folder / f"{index}.jpg", exif=exif)
        rows.append(f"{index}.jpg,{writers.joined(quad)},1,{size}")
    return text(folder / "labels.csv", "\n".join(rows))


@pytest.mark.parametrize(
    "quads",
    [[OVER_THE_EDGE, PORTRAIT], [OVER_THE_EDGE, CENTRAL, CENTRAL], [OVER_THE_EDGE, PORTRAIT] * 9],
)
def test_upright_labels_may_have_a_corner_outside_a_turned_photo(tmp_path, quads):
    assert corners_of(on_turned_photos(tmp_path, quads)).tolist() == quads


@pytest.mark.parametrize(
    ("quads", "size", "message"),
    [
        ([QUAD, QUAD, QUAD, CENTRAL, PORTRAIT], "", "3 of the 5 photos .* Label the upright"),
        ([QUAD] * 5 + [CENTRAL] * 25, "", "5 of the 30 photos"),
        ([PORTRAIT, PORTRAIT, CENTRAL], "320,200", "width and height swapped"),
    ],
)
def test_labels_that_keep_fitting_photos_the_other_way_up_are_refused(
    tmp_path, quads, size, message
):
    with pytest.raises(DataError, match=message):
        load_dataset(on_turned_photos(tmp_path, quads, size))


def test_masks_in_the_layout_of_pascal_voc(tmp_path):
    image(tmp_path / "JPEGImages" / "a.jpg")
    classes = np.zeros(SIZE[::-1], np.uint8)
    classes[37:163, 57:263], classes[40:160, 60:260] = 255, 1
    for folder in ("SegmentationClass", "SegmentationObject"):
        (tmp_path / folder).mkdir()
        Image.fromarray(classes).save(tmp_path / folder / "a.png")
    (sample,) = load_dataset(tmp_path)
    np.testing.assert_array_equal(read_mask(sample.mask), classes == 1)
    assert sample.name == "JPEGImages/a.jpg"


def test_mask_images_give_masks_and_corners(tmp_path):
    for given in (writers.mask_images(tmp_path), tmp_path / "masks"):
        dataset = load_dataset(given)
        assert [sample.name for sample in dataset] == [f"images/{n}.jpg" for n in range(4)]
        assert (geometry.jaccard(EXPECTED, corners_of(given)) > 0.995).all()
    for frame, quad in zip(frames(dataset, (64, 64)), TRUTH.values(), strict=True):
        assert (
            mask_iou(frame.mask((64, 64)), draw_mask(quad and np.divide(quad, SIZE), (64, 64)))
            > 0.98
        )
    assert len(load_dataset(tmp_path, labelled=False)) == 4


def test_masks_beside_their_images_and_at_another_size(tmp_path):
    image(tmp_path / "a.jpg")
    Image.fromarray(draw_mask(np.divide(QUAD, SIZE), (256, 256))).save(tmp_path / "a_mask.png")
    np.testing.assert_allclose(load_dataset(tmp_path)[0].corners, QUAD, atol=0.5)
    Image.fromarray(~draw_mask(np.divide(QUAD, SIZE), SIZE)).save(tmp_path / "a_mask.png")
    with pytest.raises(DataError, match="Invert them"):
        load_dataset(tmp_path)


@pytest.mark.parametrize(
    ("name", "level", "mode"),
    [
        ("a.png", np.uint8(255), "L"),
        ("a.png", np.uint16(1), "I;16"),
        ("a.png", np.uint8([128, 0, 0]), "P"),
        ("a.png", np.uint8([0, 0, 255, 255]), "RGBA"),
        ("a.png", np.uint8([0, 0, 0, 255]), "RGBA"),
        ("a.jpg", np.uint8(255), "RGB"),
    ],
)
def test_masks_however_they_are_painted(tmp_path, name, level, mode):
    mask = draw_mask(np.divide(QUAD, SIZE), SIZE)
    Image.fromarray(np.multiply.outer(mask, level)).convert(mode).save(tmp_path / name)
    np.testing.assert_array_equal(read_mask(tmp_path / name), mask)


def test_the_real_smartdoc_frames(shared):
    dataset = load_dataset(shared / "data" / "smartdoc")
    assert (len(dataset), dataset.notes, dataset[0].class_name) == (18, (), "datasheet")
    assert dataset[0].corners[1].tolist() == [973.83, 841.992]


def test_the_real_midv_frame(shared):
    (sample,) = load_dataset(shared / "data" / "midv500")
    assert sample.corners.tolist() == [[139, 678], [88, 1167], [966, 1180], [940, 689]]
    assert (sample.size, sample.clip) == ((1080, 1920), "CA43")


def test_the_real_smartdoc_xml(shared, tmp_path):
    folder = shared / "data" / "jaccard"
    (tmp_path / "tax002.gt.xml").symlink_to(folder / "tax002.gt.xml")
    writers.video(tmp_path / "tax002.avi", [np.zeros((540, 960, 3), np.uint8)] * 111)
    dataset = load_dataset(tmp_path)
    first = json.loads((folder / "jaccard_reference.json").read_text())["cases"][0]["truth"]
    assert (len(dataset), dataset[0].corners.tolist()) == (111, first)


def test_the_real_labels_of_the_authors(shared, tmp_path):
    labels = tmp_path / "label.txt"
    labels.symlink_to(shared / "data" / "ldrnet-labels" / "label_sample.txt")
    blank = image(tmp_path / ".blank.png", (1920, 1080))
    names = {line.partition(",")[0] for line in labels.read_text().splitlines()}
    for name in names:
        (tmp_path / name).symlink_to(blank)
    dataset = load_dataset(labels)
    assert (len(dataset), dataset.own_corners, dataset.notes) == (160, True, ())
    # The format states no clips, and none are guessed from the files' names.
    assert {sample.clip for sample in dataset} == names
