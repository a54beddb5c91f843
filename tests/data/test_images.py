import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from ldrdeploy.core.errors import DataError
from ldrdeploy.data import frames, load_dataset, read_frame, stream
from ldrdeploy.data.images import image_header, read_image
from tests.data import writers

COLOURS = np.uint8([[[255, 0, 0], [0, 255, 0], [0, 0, 255]], [[0, 0, 0], [90, 90, 90], [255] * 3]])
UPRIGHT = COLOURS.repeat(32, 0).repeat(32, 1)
STORED = {
    1: UPRIGHT,
    2: UPRIGHT[:, ::-1],
    3: np.rot90(UPRIGHT, 2),
    4: UPRIGHT[::-1],
    5: UPRIGHT.swapaxes(0, 1),
    6: np.rot90(UPRIGHT),
    7: np.rot90(UPRIGHT, 2).swapaxes(0, 1),
    8: np.rot90(UPRIGHT, -1),
}


def assert_upright(rgb):
    assert rgb.shape == UPRIGHT.shape
    np.testing.assert_allclose(rgb[16::32, 16::32], COLOURS, atol=12)


@pytest.mark.parametrize("suffix", ["JPG", "png", "tif", "webp", "avif"])
@pytest.mark.parametrize("orientation", STORED)
def test_exif_orientation(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(STORED[orientation]).save(path := tmp_path / f"a.{suffix}", exif=exif)
    assert_upright(read_image(path))
    assert image_header(path)[0] == (96, 64)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}])
def test_a_jpeg_has_the_pixels_that_pillow_gives(tmp_path, options):
    noise = np.random.default_rng(0).integers(0, 256, (37, 51, 3), np.uint8)
    Image.fromarray(noise).save(path := tmp_path / "a.jpg", **options)
    np.testing.assert_array_equal(read_image(path), Image.open(path))


def test_heic_as_a_phone_turns_it():
    path = Path(__file__).with_name("turned.heic")
    assert_upright(read_image(path))
    assert image_header(path)[0] == (96, 64)


@pytest.mark.parametrize(
    ("name", "picture", "rgb"),
    [
        ("grey.png", Image.new("L", (4, 4), 77), (77, 77, 77)),
        ("fax.tif", Image.new("1", (4, 4), 1), (255, 255, 255)),
        ("deep.png", Image.new("I;16", (4, 4), 77 * 257), (77, 77, 77)),
        ("deep.tif", Image.new("I;16B", (4, 4), 77 * 257), (77, 77, 77)),
        ("float.tif", Image.new("F", (4, 4), 0.2), (51, 51, 51)),
        ("clear.png", Image.new("RGBA", (4, 4), (9, 9, 9, 0)), (255, 255, 255)),
        ("opaque.png", Image.new("LA", (4, 4), (9, 255)), (9, 9, 9)),
        ("print.tif", Image.new("CMYK", (4, 4), (0, 255, 255, 0)), (255, 0, 0)),
        ("palette.gif", Image.new("RGB", (4, 4), (1, 2, 3)), (1, 2, 3)),
    ],
)
def test_other_modes(tmp_path, name, picture, rgb):
    picture.save(tmp_path / name)
    np.testing.assert_array_equal(read_image(tmp_path / name), np.full((4, 4, 3), rgb, np.uint8))


def test_an_image_past_the_limit_is_refused_from_its_header(tmp_path):
    content = bytearray(writers.image(tmp_path / "a.png").read_bytes())
    content[16:24] = struct.pack(">II", 16_000, 16_000)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(DataError, match="over the limit of 250 megapixels"):
        load_dataset(tmp_path, labelled=False)


@pytest.mark.parametrize(("name", "message"), [("a.jpg", "not an image"), ("a.mp4", "not a video")])
def test_a_file_that_is_not_what_it_says(tmp_path, name, message):
    writers.text(tmp_path / name, "version https://git-lfs.example/spec/v1")
    with pytest.raises(DataError, match=f"{name} is {message}"):
        load_dataset(tmp_path, labelled=False)


def test_a_cut_off_image_is_named(tmp_path):
    path = writers.image(tmp_path / "a.jpg")
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(DataError, match=r"a.jpg cannot be read"):
        list(frames(load_dataset(tmp_path, labelled=False), (8, 8)))


def test_a_folder_without_labels(tmp_path):
    for name in ("IMG_10.JPG", "IMG_9.jpeg", "sub/b.png"):
        writers.image(tmp_path / name)
    for name in (".DS_Store", "._IMG_9.jpeg", "Thumbs.db", "__MACOSX/b.png", "notes.txt"):
        writers.text(tmp_path / name, "litter")
    writers.counting_video(tmp_path / "v.avi", 2)
    (tmp_path / "sub" / "loop").symlink_to(tmp_path)
    names = [sample.name for sample in load_dataset(tmp_path, labelled=False)]
    assert names == ["IMG_9.jpeg", "IMG_10.JPG", "sub/b.png", "v.avi#0", "v.avi#1"]
    with pytest.raises(DataError, match="--no-labels"):
        load_dataset(tmp_path)


def test_a_video_as_a_phone_turns_it(tmp_path):
    path = writers.video(tmp_path / "a.mp4", [STORED[6]] * 2, "mp4v")
    content = bytearray(path.read_bytes())
    matrix = content.index(b"tkhd") + 44
    content[matrix : matrix + 20] = struct.pack(">5i", 0, 1 << 16, 0, -1 << 16, 0)
    path.write_bytes(content)
    sample = load_dataset(path, labelled=False)[1]
    assert sample.size == (96, 64)
    assert_upright(read_frame(sample))


def test_frames_of_videos_in_any_order(tmp_path):
    for name in "abcde":
        writers.counting_video(tmp_path / f"{name}.mp4", 9, "mp4v")
    dataset = load_dataset(tmp_path, labelled=False)
    order = [7, 8, 2, 2, 0, 5, *range(45), 30, 3, 31, 4]
    reds = [frame.rgb[..., 0].mean() / 20 for frame in frames(dataset.subset(order), (4, 4))]
    assert np.round(reds).tolist() == [index % 9 for index in order]


def test_streaming_decodes_only_a_little_ahead(tmp_path, monkeypatch):
    dataset = load_dataset(writers.image(tmp_path / "a.jpg"), labelled=False).subset([0] * 5000)
    decoded = []
    monkeypatch.setattr(stream, "read_image", lambda path: decoded.append(path) or UPRIGHT)
    streamed = frames(dataset, None)
    next(streamed)
    streamed.close()
    assert len(decoded) <= 2 * stream.worker_count([writers.SIZE]) + 1
    assert stream.worker_count([(16_000, 12_000)]) == 1
