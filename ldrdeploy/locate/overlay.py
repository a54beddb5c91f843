"""A frame with its document drawn on it."""

import cv2
import numpy as np
from numpy.typing import NDArray

from ldrdeploy.locate.document import Document

_OUTLINE = (0, 200, 83)
_TOP = (255, 64, 0)
_FAR = 1 << 20
"""Coordinates are held within this range, since OpenCV draws with 32-bit integers."""


def overlay(frame: NDArray[np.uint8], document: Document) -> NDArray[np.uint8]:
    """A green outline, with the top edge and the top-left corner in orange. A mask is tinted."""
    picture = frame.copy()
    if document.mask is not None:
        inside = cv2.resize(np.ascontiguousarray(document.mask), frame.shape[1::-1]) > 0.5
        tinted = cv2.transform(frame, np.column_stack([np.eye(3) * 0.75, np.divide(_OUTLINE, 4)]))
        cv2.copyTo(tinted, inside.view(np.uint8), picture)
    if document.present:
        corners = np.floor(np.nan_to_num(document.corners).clip(-_FAR, _FAR)).astype(np.int32)
        width = max(2, min(frame.shape[:2]) // 200)
        cv2.polylines(picture, [corners], False, _OUTLINE, width, cv2.LINE_AA)
        cv2.polylines(picture, [corners[[3, 0]]], False, _TOP, width, cv2.LINE_AA)
        cv2.circle(picture, corners[0].tolist(), 3 * width, _TOP, cv2.FILLED, cv2.LINE_AA)
    return picture
