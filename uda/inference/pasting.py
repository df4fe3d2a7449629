"""Turning a tile's detections into nuclei, touching only the pixels inside each box."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

SMALLEST_AREA = 8
LEAST_SHARE_UNCOVERED = 0.6


def paste_masks(
    boxes: np.ndarray, masks: np.ndarray, taken: np.ndarray, threshold: float
) -> Iterator[tuple[int, int, int, np.ndarray]]:
    """Yield (index, top, left, mask) for detections given best first, and mark their pixels in `taken`.

    A detection that lies largely on earlier ones is a duplicate, from this tile or across a seam.
    """
    for index, ((x0, y0, x1, y1), soft) in enumerate(zip(boxes.tolist(), masks, strict=True)):
        top, left = max(int(y0), 0), max(int(x0), 0)
        occupied = taken[top : math.ceil(y1), left : math.ceil(x1)]
        if occupied.size < SMALLEST_AREA:
            continue
        x_step, y_step = soft.shape[1] / (x1 - x0), soft.shape[0] / (y1 - y0)
        to_mask = np.array(
            [[x_step, 0, (left + 0.5 - x0) * x_step - 0.5], [0, y_step, (top + 0.5 - y0) * y_step - 0.5]]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        whole = cv2.warpAffine(soft, to_mask, occupied.shape[::-1], flags=flags) >= threshold
        count, pieces = cv2.connectedComponents((whole & ~occupied).view(np.uint8), connectivity=4)
        mask = pieces == (1 if count <= 2 else np.bincount(pieces.ravel())[1:].argmax() + 1)
        if np.count_nonzero(mask) < max(SMALLEST_AREA, LEAST_SHARE_UNCOVERED * np.count_nonzero(whole)):
            continue
        occupied |= mask
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        yield index, top + y, left + x, mask[y : y + height, x : x + width]
