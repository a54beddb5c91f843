import gzip
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ldrdeploy.core.errors import DataError
from ldrdeploy.data import load_dataset
from ldrdeploy.data.label_file import MAX_LABEL_BYTES
from ldrdeploy.data.numbers import Numbers
from tests.data import writers
from tests.data.writers import HEADER, SIZE, TRUTH, image, joined, text

QUAD = TRUTH["upright"]
ROW = f"a.jpg,{joined(QUAD)},1"


def load(folder, *rows, header=HEADER):
    for name in ("a.jpg", "b.jpg"):
        image(folder / name)
    return load_dataset(text(folder / "labels.csv", "\n".join([header, *rows])))


def decimal_commas(content):
    return content.replace(",", ";").replace(".", ",").replace(",jpg", ".jpg")


SAVED = {
    "semicolons": lambda content: content.replace(",", ";"),
    "tabs": lambda content: content.replace(",", "\t"),
    "bars": lambda content: content.replace(",", " | "),
    "spaces after commas": lambda content: content.replace(",", ", "),
    "decimal commas": decimal_commas,
    "quoted decimal commas": lambda content: "\n".join(
        '"' + line.replace(";", '","') + '"' for line in decimal_commas(content).splitlines()
    ),
    "a title": lambda content: "Corners, March 2024\nsep=,\n\n" + content,
    "empty rows": lambda content: content.replace("\n", "\n,,,,\n\n"),
    "margins": lambda content: "".join(f",{line},,\n" for line in content.splitlines()),
    "old Mac line ends": lambda content: content.replace("\n", "\r"),
    "a footer": lambda content: content + "Exported on Monday\n",
    "backslashes": lambda content: content.replace("/", "\\"),
    "another machine's paths": lambda content: content.replace("images/", "C:\\Users\\me\\set\\"),
    "whole classes as decimals": lambda content: content.replace(",1\n", ",1.0\n"),
}


@pytest.mark.parametrize("write", [writers.plain_csv, writers.authors, writers.smartdoc_csv])
@pytest.mark.parametrize("change", SAVED)
def test_a_table_as_people_save_it(tmp_path, write, change):
    path = write(tmp_path)
    clean = load_dataset(path).fingerprint()
    path.write_bytes(SAVED[change](path.read_text()).encode())
    assert load_dataset(path).fingerprint() == clean


@pytest.mark.parametrize(
    ("header", "order", "own_corners"),
    [
        ("File Name,TR X,TR Y,TL X,TL Y,BL X,BL Y,BR X,BR Y", (3, 0, 1, 2), True),
        ("img,xtl,ytl,xtr,ytr,xbr,ybr,bottom_left_x (px),bottom_left_y (px)", (0, 3, 2, 1), True),
        ("filename,x1,y1,x2,y2,x3,y3,x4,y4", (0, 3, 2, 1), False),
        ("path,x0,y0,x1,y1,x2,y2,x3,y3", (0, 1, 2, 3), False),
        ("", (0, 3, 2, 1), False),
    ],
)
def test_other_headings(tmp_path, header, order, own_corners):
    dataset = load(tmp_path, f"a.jpg,{joined([QUAD[i] for i in order])}", header=header)
    assert (dataset[0].corners.tolist(), dataset.own_corners) == (QUAD, own_corners)


@pytest.mark.parametrize("nothing", ["", "0", "-1", "NaN", "null"])
def test_ways_to_say_no_document(tmp_path, nothing):
    _, empty = load(tmp_path, ROW, f"b.jpg,{joined([nothing] * 8)},0")
    assert (empty.corners, empty.class_index) == (None, 0)


def test_names_without_their_extension(tmp_path):
    dataset = load(tmp_path, ROW.replace(".jpg", ""), "b,,,,,,,,,0")
    assert [sample.name for sample in dataset] == ["a.jpg", "b.jpg"]


def test_classes_that_count_from_zero_are_not_the_models(tmp_path):
    dataset = load(tmp_path, ROW, f"b.jpg,{joined(QUAD)},0")
    assert [(s.class_index, s.class_name) for s in dataset] == [(None, "1"), (None, "0")]
    assert "Class 0 has corners" in dataset.notes[0]


@pytest.mark.parametrize(
    ("points", "note"),
    [
        (np.divide(QUAD, SIZE), "read as fractions"),
        ([QUAD[i] for i in (0, 3, 1, 2)], "crossed itself"),
        ([QUAD[i] for i in (0, 3, 2, 1)], "ran tl, tr, br, bl"),
    ],
)
def test_what_is_resolved_is_said(tmp_path, points, note):
    dataset = load(tmp_path, f"a.jpg,{joined(points)},1")
    np.testing.assert_allclose(dataset[0].corners, QUAD)
    (sentence,) = dataset.notes
    assert note in sentence and "labels.csv, line 2" in sentence


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b.jpg,1,2,3,4,5,6", "line 3: b.jpg has 6 coordinates; a document needs 8"),
        (f"b.jpg,{joined(QUAD).replace('.', ',')},1", "line 3 has 18 cells"),
        ("b.jpg,9,9,9,90,90,90,90,nine,1", "line 3: 'nine' is not a number"),
        ("b.jpg,9,9,9,90,90,90,90,inf,1", "'inf' is not a number"),
        ('b.jpg,9,9,9,90,"1,090",90,90,9,1', "1,090 could be a decimal or 1090"),
        ("b.jpg,9,9,9,90,20,20,90,9,1", "not the corners of a convex"),
        (
            f"b.jpg,{joined(np.divide(QUAD, SIZE))},1",
            "line 3 is in fractions, but .* 2 is in pixels",
        ),
        ("b.jpg,,,,,,,,,1", "has class 1 but no corners"),
        (f"a.jpg,{joined(TRUTH['turned'])},1", "a.jpg has another label at labels.csv, line 2"),
        (f",{joined(QUAD)},1", "line 3 names no image"),
        (f"other/b.jpg,{joined(QUAD)},1", "the image other/b.jpg is not in"),
        (f"{'b' * 999}\0.jpg,{joined(QUAD)},1", "is not in"),
    ],
    ids=lambda value: value[:40],
)
def test_what_is_wrong_is_named(tmp_path, row, message):
    with pytest.raises(DataError, match=message):
        load(tmp_path, ROW, row)


def test_a_missing_column_is_named(tmp_path):
    with pytest.raises(DataError, match="0 columns for br_y"):
        load(tmp_path, ROW, header=HEADER.replace("br_y", "oops"))


def test_labels_for_larger_images_are_refused(tmp_path):
    with pytest.raises(DataError, match="Were the images resized"):
        load(tmp_path, f"a.jpg,{joined(np.multiply(QUAD, 10))},1")


def test_corners_that_only_fit_the_unturned_image_are_refused(tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    image(tmp_path / "c.jpg", exif=exif)
    with pytest.raises(DataError, match="EXIF"):
        load(tmp_path, f"c.jpg,{joined(QUAD)},1")


def test_names_match_across_file_systems(tmp_path):
    file = image(tmp_path / "Sub" / unicodedata.normalize("NFD", "Führerschein #1.JPG"))
    assert load(tmp_path, f"sub\\führerschein #1.jpg,{joined(QUAD)},1")[0].path.samefile(file)


def test_a_name_that_two_files_have_is_not_guessed(tmp_path):
    image(tmp_path / "one" / "c.jpg"), image(tmp_path / "two" / "c.jpg")
    with pytest.raises(DataError, match=r"could be any of one/c.jpg; two/c.jpg"):
        load(tmp_path, f"c.jpg,{joined(QUAD)},1")


def test_frames_of_a_video_in_any_order(tmp_path):
    writers.counting_video(tmp_path / "v.avi")
    dataset = load(
        tmp_path, *(f"v.avi,{joined(QUAD)},1,{n}" for n in (3, 1)), header=f"{HEADER},frame"
    )
    assert [sample.name for sample in dataset] == ["v.avi#1", "v.avi#3"]


def test_smartdocs_compressed_metadata(tmp_path):
    path = writers.smartdoc_csv(tmp_path)
    path.with_suffix(".csv.gz").write_bytes(gzip.compress(path.read_bytes()))
    assert len(load_dataset(tmp_path)) == 4


def test_a_file_past_the_limit_is_refused(tmp_path):
    with (tmp_path / "labels.csv").open("wb") as file:
        file.truncate(MAX_LABEL_BYTES + 1)
    with pytest.raises(DataError, match="over the limit of 256 MB"):
        load_dataset(tmp_path)


def test_another_encoding_is_named(tmp_path):
    (tmp_path / "labels.csv").write_text(f"{HEADER}\né{ROW}", "cp1252")
    with pytest.raises(DataError, match="Save it as UTF-8"):
        load_dataset(tmp_path)


@given(
    st.integers(-9_999_999, 9_999_999),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
)
def test_numbers_in_every_locale(hundredths, marks):
    written = f"{hundredths / 100:,.2f}".translate({ord(","): marks[0], ord("."): marks[1]})
    assert Numbers([written])(written, "here") == hundredths / 100


@given(st.text('ab.jpg,;\t"\n\r 0159-{}<>', max_size=60), st.booleans())
def test_any_text_is_read_or_refused_in_words(tmp_path_factory, content, headed):
    path = text(tmp_path_factory.getbasetemp() / "any" / "x.csv", f"{HEADER}\n" * headed + content)
    with pytest.raises(DataError) as refusal:
        load_dataset(path)
    assert "x.csv" in str(refusal.value) and "looks like" not in str(refusal.value)
