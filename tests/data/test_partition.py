import shutil

import numpy as np
from PIL import Image

from ldrdeploy.data import Traces, held_out, load_dataset, split
from tests.data.writers import HEADER, TRUTH, joined, plain_csv, text


def labelled(folder, names):
    """Different images whose documents lie at random. Each subfolder is a stated clip."""
    rng = np.random.default_rng(0)
    rows = [f"{HEADER},clip"]
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(0, 256, (40, 40), np.uint8)).save(folder / name)
        corners = joined(np.divide(TRUTH["upright"], 15) + rng.uniform(0, 20, 2))
        rows.append(f"{name},{corners},1,{name.rpartition('/')[0]}")
    return load_dataset(text(folder / "labels.csv", "\n".join(rows)))


def clips(dataset):
    return {sample.clip for sample in dataset}


def test_numbered_photos_stand_alone(tmp_path):
    dataset = labelled(tmp_path, [f"IMG_{n:04}.png" for n in range(40)])
    calibration, evaluation = split(dataset)
    assert (len(clips(dataset)), len(calibration), len(evaluation)) == (40, 10, 30)


def test_clips_stay_on_one_side_even_past_the_limit(tmp_path):
    dataset = labelled(tmp_path, [f"{c}/frame_{n}.png" for c in "abcdefgh" for n in range(5)])
    calibration, evaluation = split(dataset, limit=4)
    assert (len(calibration), len(clips(calibration)), len(evaluation)) == (4, 2, 30)
    assert not clips(calibration) & clips(evaluation)


def test_copies_stay_on_one_side_and_order_does_not_matter(tmp_path):
    labelled(tmp_path / "one", [f"{letter}.png" for letter in "abcdefghijkl"])
    shutil.copytree(tmp_path / "one", tmp_path / "two")
    dataset = load_dataset(tmp_path)
    calibration, evaluation = split(dataset)
    assert not set(calibration.keys()) & set(evaluation.keys())
    backwards = dataset.subset(reversed(range(len(dataset))))
    assert set(split(backwards)[0].keys()) == set(calibration.keys())


def test_labels_by_position_are_told_from_labels_that_follow_the_document(tmp_path):
    dataset = load_dataset(plain_csv(tmp_path))
    assert dataset.subset([0, 2, 3]).by_position and not dataset.by_position


def test_a_copied_frame_holds_its_whole_clip_out(tmp_path):
    dataset = labelled(tmp_path / "data", [f"{c}/frame_{n}.png" for c in "abc" for n in range(3)])
    shutil.copy(dataset[4].path, tmp_path / "renamed.png")
    remaining = held_out(dataset, Traces.of(load_dataset(tmp_path / "renamed.png", labelled=False)))
    assert {sample.name[0] for sample in remaining} == {"a", "c"}


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    dataset = labelled(tmp_path / "here", ["a.png", "b.png"])
    there = shutil.copytree(tmp_path / "here", tmp_path / "there")
    assert load_dataset(there).fingerprint() == dataset.fingerprint()
    Image.new("L", (40, 40)).save(there / "a.png")
    assert load_dataset(there).fingerprint() != dataset.fingerprint()
    before = dataset.fingerprint()
    labels = tmp_path / "here" / "labels.csv"
    text(labels, labels.read_text().replace(",1,\n", ",2,\n"))
    assert load_dataset(labels).fingerprint() != before
