"""Fits the small network with which refinement scores an edge, and writes edge_weights.h.

    python -m calibration.edges

The core finds the edges of generated scenes and measures their cues. The network learns to give
the probability to whichever is nearest the label: one of the edges, or the model's own side.
Run this again after changing what targets/native/refine.c finds or measures. It needs no PyTorch.
"""

import ctypes
from collections.abc import Iterator

import numpy as np
from numpy.random import Generator
from scipy.optimize import minimize
from scipy.special import softmax

import ldrdeploy
from calibration.photographs import photograph
from ldrdeploy.codegen.frames.refining import CUES, MOST_EDGES
from ldrdeploy.codegen.library.camera import Format, Frame, camera_planes
from ldrdeploy.codegen.library.core import Core, load_core
from ldrdeploy.core.resources import SAMPLE_MODEL, TARGET_SOURCES
from ldrdeploy.geometry import Points, is_convex, paired
from ldrdeploy.sample import scene

SCENES = 5000
HIDDEN_UNITS = 16
_SEED = 16
_PLAIN_SHARE = 0.15
_FADED_EVERY = 4
_WEIGHT_DECAY = 3e-5

# Errors are shares of the document's extent across the side, and so about the Jaccard index lost.
_HOPELESS = 0.1
"""A side that starts farther off is beyond the strip, and teaches nothing."""
_AS_GOOD = 0.005
_HARMFUL = 0.01
_HARM_WEIGHT = 1.5

RECORD = np.dtype([("is_found", "f4"), ("chord", "f4", (2, 2)), ("cues", "f4", len(CUES))])
"""`struct edge_record`, of which the core leaves MOST_EDGES for each side in its workspace."""


def photographs(count: int) -> Iterator[tuple[Generator, np.ndarray, Points]]:
    for index in range(count):
        rng = np.random.default_rng((_SEED, index))
        rgb, corners, _ = scene(rng, "plain" if rng.random() < _PLAIN_SHARE else "varied")
        if corners is not None:
            yield rng, *photograph(rng, rgb, corners)


def misplaced(rng: Generator, truth: Points) -> Points:
    """The corners of an imagined model, so that the network does not suit the sample's alone."""
    deviation = rng.choice([0.004, 0.008, 0.015, 0.02]) * np.linalg.norm(truth[2] - truth[0])
    return truth + deviation * (rng.normal(0, 1, (4, 2)) + rng.normal(0, 0.5, 2))


def faded(rng: Generator, frame: Frame) -> Frame:
    """The frame with a small share of its contrast, whose edges are like white on white."""
    gain = np.float32(rng.uniform(0.03, 0.15))
    planes = [(plane - np.float32(128)) * gain + 128.5 for plane in frame.arrays]
    planes[0] += rng.standard_normal(planes[0].shape, np.float32) * rng.uniform(0.5, 2.5)
    return Frame(Format.YUV_FULL, [plane.astype(np.uint8) for plane in planes])


def edges_near(core: Core, frame: Frame, corners: Points) -> np.ndarray:
    """(4, MOST_EDGES) records of the edges that refinement considers."""
    core.refine(frame, corners)
    memory = ctypes.string_at(core._workspace, 4 * MOST_EDGES * RECORD.itemsize)
    return np.frombuffer(memory, RECORD).reshape(4, MOST_EDGES)


def side_errors(truth: Points, start: Points, records: np.ndarray) -> np.ndarray:
    """For each side, the error of keeping it and of each of its edges, or infinity for none."""
    runs = np.roll(truth, -1, 0) - truth
    lengths = np.linalg.norm(runs, axis=1)
    normals = runs[:, ::-1] * (1, -1) / lengths[:, None]
    kept = np.stack([start, np.roll(start, -1, 0)], 1)[:, None]
    chords = np.concatenate([kept, records["chord"]], 1) - truth[:, None, None]
    gaps, shares = np.einsum("sceo,so->sce", chords, normals), np.linspace(0.1, 0.9, 5)
    extents = (np.roll(lengths, 1) + np.roll(lengths, -1)) / 2
    errors = np.abs(gaps @ [1 - shares, shares]).mean(-1) / extents[:, None]
    errors[:, 1:][records["is_found"] == 0] = np.inf
    return errors


def fit(cues: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The weights of the cues and of the hidden units, from what `side_errors` gives."""
    useful = (errors[:, 0] < _HOPELESS) & np.isfinite(errors[:, 1])
    cues, errors = cues[useful], errors[useful]
    exists, kept = np.isfinite(errors), errors[:, :1]
    merit = np.exp(-(((errors - errors.min(1, keepdims=True)) / _AS_GOOD) ** 2)) + 0.01
    # An edge that is hardly better than the model's side is probably not the document's.
    merit[:, 1:] *= np.where(errors > 0.6 * kept + 0.003, 0.2, 1)[:, 1:]
    merit *= np.where(errors > kept + _AS_GOOD, 0.1, 1)
    safety = np.where(errors > kept + _HARMFUL, 0.01, 1)
    inputs = cues[exists[:, 1:]]
    centre = inputs.mean(0) * (np.arange(len(CUES)) > 0)
    inputs = inputs - centre.astype(np.float32)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        layers = weights.astype(np.float32).reshape(-1, HIDDEN_UNITS)
        hidden = np.maximum(inputs @ layers[:-1], 0)
        scores = np.where(exists, 0, -np.inf)
        scores[:, 1:][exists[:, 1:]] = hidden @ layers[-1]
        chances, total, slopes = softmax(scores, 1), 0.0, np.zeros(scores.shape)
        for weight, worth in ((1, merit), (_HARM_WEIGHT, safety)):
            expected = (chances * worth).sum(1, keepdims=True)
            total -= weight * np.log(expected).mean()
            slopes += weight * chances * (1 - worth / expected) / len(scores)
        slope = slopes[:, 1:][exists[:, 1:]].astype(np.float32)
        gradient = [inputs.T @ ((hidden > 0) * slope[:, None] * layers[-1]), slope @ hidden]
        decay = _WEIGHT_DECAY * weights
        return total + decay @ weights, np.vstack(gradient).ravel() + 2 * decay

    start = np.random.default_rng(_SEED).normal(0, 0.3, (len(CUES) + 1) * HIDDEN_UNITS)
    found = minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 400})
    layers = found.x.reshape(-1, HIDDEN_UNITS)
    layers[0] -= centre @ layers[:-1]  # The first cue is a constant.
    return layers[:-1], layers[-1]


def header(cue_weights: np.ndarray, unit_weights: np.ndarray) -> str:
    def row(weights: np.ndarray) -> str:
        numbers = [f"{weight:7.3f}f" for weight in weights]
        return "{" + ",".join(numbers[:8]) + ",\n     " + ",".join(numbers[8:]) + "}"

    rows = [
        f"    /* {cue} */\n    {row(one)},\n" for cue, one in zip(CUES, cue_weights, strict=True)
    ]
    return (
        "/* The network with which refine.c scores an edge. calibration/edges.py writes it. */\n\n"
        f"enum {{ HIDDEN_UNITS = {HIDDEN_UNITS} }};\n\n"
        f"static const float cue_weights[CUE_COUNT][HIDDEN_UNITS] = {{\n{''.join(rows)}}};\n\n"
        f"static const float unit_weights[HIDDEN_UNITS] =\n    {row(unit_weights)};\n"
    )


def main() -> None:
    locator, core = ldrdeploy.load(SAMPLE_MODEL, refine=False), load_core()
    cues, errors = [], []
    for number, (rng, rgb, truth) in enumerate(photographs(SCENES)):
        frame = Frame(Format.YUV_FULL, camera_planes(rgb))
        trials = [(frame, locator(rgb).corners), (frame, misplaced(rng, truth))]
        if number % _FADED_EVERY == 0:
            trials.append((faded(np.random.default_rng(number), frame), misplaced(rng, truth)))
        for shown, start in trials:
            if is_convex(start):
                records = edges_near(core, shown, start)
                cues.append(records["cues"])
                errors.append(side_errors(paired(start[None], truth[None])[0], start, records))
    weights = fit(np.concatenate(cues), np.concatenate(errors))
    (TARGET_SOURCES / "native" / "edge_weights.h").write_text(header(*weights), encoding="utf-8")


if __name__ == "__main__":
    main()
