"""Mask R-CNN's detections as a label image, touching only the pixels inside each box."""

import math

import cv2
import numpy as np

from uda.segment.instances import LEAST_SHARE_UNCOVERED, SMALLEST_AREA


def paste_masks(boxes: np.ndarray, masks: np.ndarray, size: tuple[int, int], threshold: float) -> np.ndarray:
    """Detections come best first, and each is labelled with its index plus one. One that lies on others is dropped."""
    labels = np.zeros(size, np.int32)
    for value, ((x0, y0, x1, y1), soft) in enumerate(zip(boxes.tolist(), masks, strict=True), 1):
        top, left = max(int(y0), 0), max(int(x0), 0)
        box = labels[top : math.ceil(y1), left : math.ceil(x1)]
        if box.size < SMALLEST_AREA:
            continue
        x_step, y_step = soft.shape[1] / (x1 - x0), soft.shape[0] / (y1 - y0)
        to_mask = np.array(
            [[x_step, 0, (left + 0.5 - x0) * x_step - 0.5], [0, y_step, (top + 0.5 - y0) * y_step - 0.5]]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        whole = cv2.warpAffine(soft, to_mask, box.shape[::-1], flags=flags) >= threshold
        free = whole & (box == 0)
        if np.count_nonzero(free) >= LEAST_SHARE_UNCOVERED * np.count_nonzero(whole):
            box[free] = value
    return labels
