"""Dots that people put on every nucleus of some target images. They tell the teacher what it missed or invented."""

from functools import cache

import cv2
import numpy as np

from uda.data.patches import Patch
from uda.datasets.samples import Dataset
from uda.objects.annotations.geojson import read_points
from uda.objects.masks import IGNORE, grow
from uda.provenance.digests import pixel_digest

BESIDE, AROUND = 3, 12  # px at the model's scale: how far a dot may miss its nucleus, and that nucleus may reach


class Dots:
    def __init__(self, dataset: Dataset | None) -> None:
        self._digest, samples = cache(pixel_digest), dataset.samples if dataset else []
        self._by_image = {
            self._digest(each.image): read_points(each.mask) for each in samples if each.image and each.mask
        }

    def over(self, image: Patch, labels: np.ndarray, detections: np.ndarray) -> np.ndarray:
        """A detection with one dot is taught, however unsure. One with none is background, unless it was sure."""
        if not self._by_image or not image.place or (dots := self._by_image.get(self._digest(image.place[0]))) is None:
            return labels
        top, left, bottom, right = image.place[1]
        x, y = ((dots - (left, top)) * np.divide(labels.shape[::-1], (right - left, bottom - top))).astype(int).T
        inside = (y >= 0) & (x >= 0) & (y < labels.shape[0]) & (x < labels.shape[1])
        y, x = y[inside], x[inside]
        near = cv2.dilate(detections.astype(np.float32), np.ones((2 * BESIDE + 1,) * 2, np.uint8))[y, x].astype(int)
        owners = np.where(detections[y, x] > 0, detections[y, x], near)
        counts = np.bincount(owners, minlength=detections.max() + 1)[detections]
        missed = np.zeros(labels.shape, bool)
        missed[y[owners == 0], x[owners == 0]] = True
        found = detections > 0
        ignored = (
            grow(missed, AROUND) | (found & ((counts > 1) | (labels > 0))) | ((labels == IGNORE) & ~grow(found, 2))
        )
        return np.where(found & (counts == 1), detections, np.where(ignored, IGNORE, 0)).astype(np.int32)
