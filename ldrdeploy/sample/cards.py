"""Identity cards, passport pages, bank cards and business cards, upright. Nobody's are real."""

import cv2
import numpy as np
from numpy.random import Generator

from ldrdeploy.geometry import Size
from ldrdeploy.sample import lettering, paint, textures
from ldrdeploy.sample.paint import between, part, pick

_CARD, _PASSPORT = (340, 214), (340, 240)


def identity(rng: Generator) -> np.ndarray:
    size = pick(rng, (_CARD, _CARD, _CARD, _PASSPORT))
    card, ink = _security_print(rng, size), paint.colour(rng, 0, 80, 12)
    if rng.random() < 0.4:
        part(card, 0, 0, 1, rng.uniform(0.12, 0.22))[:] = paint.colour(rng, 80, 220, 50)
    title = part(
        card, rng.uniform(0.05, 0.3), 0.04, rng.uniform(0.7, 0.95), rng.uniform(0.11, 0.17)
    )
    lettering.headline(rng, title, paint.colour(rng, 0, 110, 40), "capitals")
    coded = size == _PASSPORT or rng.random() < 0.2
    bottom, width = 0.72 if coded else rng.uniform(0.75, 0.94), rng.uniform(0.2, 0.32)
    left, fields = pick(rng, (*[(0.05, width + 0.09)] * 4, (0.95 - width, 0.06)))
    if rng.random() < 0.85:
        photo = part(card, left, bottom - rng.uniform(0.42, 0.56), left + width, bottom)
        face, share = textures.portrait(rng, paint.size_of(photo)), rng.uniform(0.65, 1)
        photo[:] = cv2.addWeighted(face, share, photo, 1 - share, 0)
    for start, end in ((0, 0.36), (0.38, 0.57))[: between(rng, 1, 3)]:
        entries = part(card, fields + start, rng.uniform(0.2, 0.4), fields + end, bottom)
        lettering.text(rng, entries, ink, between(rng, 11, 22), 0.7, between(rng, 0, 6))
    if coded:
        for top in (0.78, 0.87):
            lettering.headline(rng, part(card, 0.04, top, 0.96, top + 0.07), ink, "capitals")
    elif rng.random() < 0.6:
        mark = pick(rng, (lettering.scribble, lettering.scribble, lettering.barcode))
        mark(rng, part(card, fields + 0.2, 0.8, fields + 0.52, 0.94), ink)
    return card


def bank(rng: Generator) -> np.ndarray:
    card, share = paint.canvas(_CARD, paint.colour(rng, 10, 200, 55)), rng.uniform(0, 0.7)
    card = cv2.addWeighted(card, 1 - share, textures.photograph(rng, _CARD), share, 0)
    ink = paint.colour(rng, 190, 255, 8) if card.mean() < 150 else paint.colour(rng, 0, 60, 8)
    left = pick(rng, (0.06, 0.58))
    lettering.headline(rng, part(card, left, 0.07, left + 0.35, 0.2), ink)
    part(card, 0.11, 0.33, 0.25, 0.5)[:] = pick(rng, ((210, 180, 100), (190, 190, 185)))
    lettering.headline(rng, part(card, 0.09, 0.56, 0.9, 0.68), ink, "figures")
    lettering.headline(rng, part(card, 0.09, 0.82, rng.uniform(0.4, 0.65), 0.9), ink, "capitals")
    for centre in ((278, 180), (300, 180)):
        cv2.circle(card, centre, between(rng, 8, 19), paint.colour(rng, 90, 220, 70), -1)
    return card


def business(rng: Generator) -> np.ndarray:
    light, dark = paint.colour(rng, 215, 255, 6), paint.colour(rng, 0, 100, 30)
    paper, ink = pick(rng, ((light, dark), (light, dark), (dark, light)))
    card, left = paint.canvas((340, 196), paper), pick(rng, (0.07, 0.07, 0.4))
    logo = part(card, 0.75, 0.1, 0.93, 0.4) if left < 0.3 else part(card, 0, 0, 0.32, 1)
    logo[:] = textures.photograph(rng, paint.size_of(logo))
    top = rng.uniform(0.1, 0.35)
    lettering.headline(rng, part(card, left, top, left + 0.52, top + 0.14), ink)
    details = part(card, left, 0.56, left + 0.52, 0.92)
    lettering.text(rng, details, ink, between(rng, 11, 17), 0.5, between(rng, 0, 6))
    return card


def _security_print(rng: Generator, size: Size) -> np.ndarray:
    """Pale washes of colour, fine wavy lines and an emblem."""
    base, share = paint.canvas(size, paint.colour(rng, 190, 250, 12)), rng.uniform(0.03, 0.35)
    wash = pick(rng, (paint.picture, textures.photograph))(rng, size)
    card = cv2.addWeighted(base, 1 - share, wash, share, 60 * share)
    waves = np.sin(paint.noise(rng, size, (4, 3)) * np.float32(rng.uniform(8, 40)))
    card = paint.shade(card, 1 + rng.uniform(0, 0.05) * waves)
    emblem = paint.oval(rng.uniform(0.1, 0.9, 2) * size, rng.uniform(12, 45, 2))
    cover = paint.stencil(size, emblem, pick(rng, (0, 4, 9))) * rng.uniform(0, 0.7)
    paint.coat(card, cover, paint.colour(rng, 80, 200, 60))
    return card
