"""Which frames repeat each other, and so count as one observation.

A **picture** is a frame with all its copies. A **clip** is the frames of one scene: those that the
labels or a video file put together, and those that look like the same scene a moment apart.
"""

import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain

import numpy as np
from PIL import ImageOps

from ldrdeploy.core.progress import track
from ldrdeploy.data.dataset import Dataset, Sample
from ldrdeploy.data.images import as_rgb, open_image
from ldrdeploy.data.labels import Notes
from ldrdeploy.data.likeness import SIDE, Likeness, Signature, sign
from ldrdeploy.data.repeats import Groups, join_alike, same_pictures
from ldrdeploy.data.stream import frames, read_ahead, worker_count

HOW_TO_STATE_CLIPS = "If they are separate scenes, give each its own value in a `clip` column"


def assign_clips(samples: Sequence[Sample]) -> list[Sample]:
    """Until `find_repeats` has looked at the pictures, a frame without a clip stands alone."""
    return [replace(sample, clip=sample.clip or sample.name) for sample in samples]


def clip_name(written: str) -> str:
    """The form in which two spellings of a clip's name are equal."""
    return " ".join(unicodedata.normalize("NFKC", written).casefold().split())


def stated_clip(sample: Sample) -> str:
    """The clip that the labels of a freshly read sample state, or "" if they state none."""
    file = sample.name if sample.position is None else sample.name.rpartition("#")[0]
    return "" if sample.clip == file else clip_name(sample.clip)


def find_repeats(dataset: Dataset) -> Dataset:
    """Look at every frame, and fill in each sample's `picture`, `clip` and `signature`.

    Clips that the labels state are trusted to be separate scenes, unless they share a picture.
    """
    if all(sample.signature for sample in dataset):
        return dataset
    signatures, stated = _signatures(dataset), [stated_clip(sample) for sample in dataset]
    pictures, clips, notes = same_pictures(signatures), Groups(len(dataset)), Notes()
    clips.join_equal(sample.clip for sample in dataset)
    spellings: dict[str, str] = {}
    for sample, name in zip(dataset, stated, strict=True):
        if name and spellings.setdefault(name, sample.clip) != sample.clip:
            finding = "Clip names that differ only in case, spacing or Unicode form are one clip"
            notes.add(finding, sample.name)
    clips.join_equal(name or None for name in stated)

    for index, first in enumerate(pictures):
        if first != index:
            clips.join(first, index)
            case = f"{dataset[index].name} repeats {dataset[first].name}"
            notes.add("Frames that show the same picture count once", case)

    def sides() -> np.ndarray:
        return np.where(list(map(bool, stated)), -1, clips.firsts())

    for pair in join_alike(signatures, clips, Likeness.SAME_SCENE, sides):
        finding = f"Frames that look like one video were taken for one clip. {HOW_TO_STATE_CLIPS}"
        notes.add(finding, " and ".join(dataset[index].name for index in pair))

    samples = tuple(
        replace(
            sample,
            clip=dataset[clip].clip,
            picture=dataset[picture].name,
            stated_clip=name,
            signature=signature,
        )
        for sample, clip, picture, name, signature in zip(
            dataset, clips.firsts(), pictures, stated, signatures, strict=True
        )
    )
    return replace(dataset, samples=samples, notes=(*dataset.notes, *notes.sentences()))


def _signatures(dataset: Dataset) -> list[Signature]:
    """Files with equal contents are decoded once."""
    keys = dataset.keys()
    distinct = dataset.subset({key: index for index, key in enumerate(keys)}.values())
    images = [sample for sample in distinct if sample.position is None]
    videos = distinct.subset(i for i, sample in enumerate(distinct) if sample.position is not None)
    workers = worker_count(sample.size for sample in dataset)
    with ThreadPoolExecutor(workers) as pool:
        started = chain(
            (pool.submit(_sign_image, sample) for sample in images),
            (pool.submit(sign, frame.rgb) for frame in frames(videos, None)),
        )
        signed = track(read_ahead(started, 2 * workers), "Looking for repeats", len(distinct))
        by_key = {one.key: found for one, found in zip([*images, *videos], signed, strict=True)}
    return [by_key[key] for key in keys]


def _sign_image(sample: Sample) -> Signature:
    with open_image(sample.path) as image:
        image.draft("RGB", (2 * SIDE, 2 * SIDE))  # A JPEG decodes far sooner at a smaller size.
        ImageOps.exif_transpose(image, in_place=True)
        return sign(as_rgb(image))
