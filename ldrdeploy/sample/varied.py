"""The varied style: any kind of document, any way up, among the things that lie on desks."""

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.geometry import Size
from ldrdeploy.sample import camera, cards, pages, paint, textures
from ldrdeploy.sample.clutter import Desk
from ldrdeploy.sample.paint import between, pick, spread

_FRAME_SIZES = ((512, 288), (448, 336), (336, 448), (288, 512))
_PAPERS = (*[pages.page] * 11, pages.cover, pages.cover, pages.note, pages.receipt, pages.receipt)
_CARDS = (*[cards.identity] * 4, cards.bank, cards.business)
_TEXTURE_SIZE = (352, 352)


def draw(rng: Generator, with_document: bool) -> tuple[np.ndarray, np.ndarray | None]:
    """A frame, and its document's corners if it has one.

    If several documents are visible, the label is for the one on top and nearest the middle.
    """
    size, is_card = pick(rng, _FRAME_SIZES), rng.random() < 0.27
    sheet = pick(rng, _CARDS if is_card else _PAPERS)(rng)
    corners = camera.place(rng, paint.size_of(sheet), size)
    # A busy desk has everything at once: more things, a stack, neighbours, and a pale top.
    things = pick(rng, (0, 0, 0, 1, 2, 4, 7, 9, 12))
    desk = Desk(rng, _background(rng, size, 0.12 + 0.035 * things), rng.normal(0, 0.6, 2))
    if with_document and rng.random() < 0.1 + 0.05 * things:
        _put_neighbours(desk, corners)
    for _ in range(things):
        small = (desk.pen, desk.pen, desk.cable, desk.trinket, desk.packet)
        put = pick(
            rng, (*small, *small, desk.mug, desk.mug, desk.keyboard, desk.device, desk.device)
        )
        put(rng.uniform(-0.05, 1.05, 2) * size)
    if with_document:
        stacked = not is_card and rng.random() < 0.1 + 0.05 * things
        _put_document(desk, sheet, corners, is_card, stacked)
    if rng.random() < 0.075 * things:
        for _ in range(between(rng, 1, 5)):
            put = pick(rng, (desk.pen, desk.pen, desk.cable, desk.cable, desk.trinket))
            inward = pick(rng, (0, 0, rng.random()))
            edge = _on_edge(rng, corners) + rng.normal(0, 20, 2)
            put(edge + inward * (corners.mean(0) - edge))
    if rng.random() < (0.35 if is_card else 0.15):
        for _ in range(pick(rng, (1, 1, 2))):
            _hold(desk, corners, is_card)
    return camera.expose(rng, desk.frame), corners if with_document else None


def _background(rng: Generator, size: Size, pale: float) -> np.ndarray:
    """A surface, and perhaps what lies beyond it.

    With probability `pale`, it is as white as paper.
    """
    white = paint.colour(rng, 190, 245, 5) if rng.random() < pale else None
    frame = camera.slant(rng, textures.surface(rng, _TEXTURE_SIZE, white), size)
    for _ in range(pick(rng, (0, 0, 0, 1, 1, 2))):
        turn = between(rng, 0, 4) * np.pi / 2 + rng.normal(0, 0.3)
        beyond = np.array([[0, -900], [0, 900], [900, 900], [900, -900]]) @ paint.rotation(turn)
        edge = (0.5 + paint.rotation(turn)[0] * rng.uniform(0.2, 0.55)) * size
        window, inside = paint.around(frame, beyond + edge, 0)
        if window.size:
            floor = cv2.convertScaleAbs(
                textures.surface(rng, (128, 128)), alpha=rng.uniform(0.2, 1)
            )
            cover = paint.stencil(paint.size_of(window), inside)
            paint.coat(window, cover, cv2.resize(floor, paint.size_of(window)))
    return frame


def _put_neighbours(desk: Desk, corners: np.ndarray) -> None:
    """Other documents, which the edge of the frame cuts off."""
    rng, size = desk.rng, np.array(paint.size_of(desk.frame))
    extent = np.ptp(corners, axis=0).max()
    for _ in range(pick(rng, (1, 1, 2))):
        face = pick(rng, (pages.cover, pages.cover, pages.page, pages.page, pages.note))(rng)
        at, axis = rng.uniform(0, 1, 2), pick(rng, (size.argmax(), size.argmax(), size.argmin()))
        at[axis] = abs(between(rng, 0, 2) - rng.uniform(0, 0.12))
        if np.linalg.norm(at * size - corners.mean(0)) > 0.45 * extent:
            desk.slab(face, at * size, rng.uniform(0.35, 0.7), 0.6)


def _put_document(
    desk: Desk, sheet: np.ndarray, corners: np.ndarray, is_card: bool, stacked: bool
) -> None:
    rng, size, centre = desk.rng, paint.size_of(sheet), corners.mean(0)
    if stacked:
        paper = np.median(sheet[::16, ::16], (0, 1)) if sheet.mean() > 170 else np.full(3, 230)
        for _ in range(between(rng, 1, 5)):
            turned = (corners - centre) @ paint.rotation(rng.normal(0, 0.07))
            under = turned + centre + rng.normal(0, 0.035, 2) * np.ptp(corners, axis=0)
            desk.shadow(under, rng.uniform(0.5, 2), rng.uniform(0.05, 0.3))
            paint.paste(
                desk.frame, paint.canvas(size, tuple(paper * rng.normal(0.98, 0.02))), under
            )
    if rng.random() < 0.8:
        lifted = corners + rng.normal(0, 0.8, (4, 2))
        desk.shadow(lifted, spread(rng, 0.5, 5), rng.uniform(0.05, 0.45))
    gain = 1 + spread(rng, 0.004, 0.04) * paint.noise(rng, size, (between(rng, 2, 7),) * 2)
    if not is_card and rng.random() < 0.2:
        for fold in pick(rng, ((1 / 2,), (1 / 3, 2 / 3))):
            below = gain[int(fold * size[1]) :]
            below *= np.linspace(rng.uniform(0.85, 1.06), 1, len(below), dtype=np.float32)[:, None]
    radius = pick(rng, (0, 10, 13, 13)) if is_card else 0
    paint.paste(desk.frame, paint.shade(sheet, gain), corners, radius)


def _hold(desk: Desk, corners: np.ndarray, is_card: bool) -> None:
    """A thumb or some fingers over a corner or an edge."""
    rng = desk.rng
    grip = corners[between(rng, 0, 4)] if rng.random() < 0.5 else _on_edge(rng, corners)
    outward = (grip - corners.mean(0)) @ paint.rotation(rng.normal(0, 0.35))
    outward /= np.linalg.norm(outward)
    girth = np.sqrt(cv2.contourArea(corners)) * rng.uniform(0.07, 0.12) * (1.9 if is_card else 1)
    tip = grip - outward * girth * rng.uniform(0, 1)
    desk.hand(tip, outward, max(girth, 4), 1 if is_card else pick(rng, (1, 1, 2, 4)))


def _on_edge(rng: Generator, corners: np.ndarray) -> np.ndarray:
    side = between(rng, 0, 4)
    return corners[side] + (corners[side - 1] - corners[side]) * rng.random()
