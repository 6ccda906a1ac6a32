"""Detection labels, as MXNet and SageMaker read them.

A label is the header's width, a box's width, any more of the header, and then the boxes. A box is
its class id, xmin, ymin, xmax, ymax and any extras. Corners are shares of the image, from 0 to 1.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from recordbeam.wire.spans import Array

HEADER = (2, 5)  # What builds write.
MIRROR = 2  # The EXIF orientation that swaps left and right.


def boxes_in(labels: Array) -> Array | None:
    """A view of the labels with a row for each box, or None if they are not laid out so."""
    if len(labels) < 2:
        return None
    header, width = labels[:2].tolist()
    if not (2 <= header <= len(labels) and 5 <= width < 2**24) or header % 1 or width % 1:
        return None
    if (len(labels) - header) % width:
        return None
    return labels[int(header) :].reshape(-1, int(width))


def look_like_boxes(labels: Array) -> bool:
    """Whether they hold a box: a whole class id, and two corners in order."""
    boxes = boxes_in(labels)
    if boxes is None or not len(boxes):
        return False
    class_id, left, top, right, bottom = boxes[0, :5].tolist()
    return bool(class_id % 1 == 0 and left < right and top < bottom)


def turned(corners: Array, orientation: int) -> Array:
    """Rows of xmin, ymin, xmax, ymax, after the image is turned as this EXIF orientation asks."""
    left, top, right, bottom = corners.T
    if orientation >= 5:
        left, top, right, bottom = top, left, bottom, right
    if orientation in (2, 3, 6, 7):
        left, right = 1 - right, 1 - left
    if orientation in (3, 4, 7, 8):
        top, bottom = 1 - bottom, 1 - top
    return np.column_stack([left, top, right, bottom])


def as_shares(corners: Array, size: Sequence[float]) -> Array:
    """Corners in pixels as shares of the size. Raises ValueError for a box that is not within it.

    One pixel past an edge is rounding, or a tool that counts from 1, and is cut off.
    """
    limit = np.tile(size, 2)
    outside = ((corners < -1) | (corners > limit + 1)).any(axis=1)
    shares: Array = (corners.clip(0, limit) / limit).astype(np.float32)
    flat = (shares[:, :2] >= shares[:, 2:]).any(axis=1)
    for wrong, fault in (
        (outside, f"lies outside {size[0]:g} x {size[1]:g} pixels"),
        (flat, "has no area"),
    ):
        if wrong.any():
            left, top, right, bottom = corners[wrong.argmax()].tolist()
            raise ValueError(f"the box from ({left:g}, {top:g}) to ({right:g}, {bottom:g}) {fault}")
    return shares
