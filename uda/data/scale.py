"""Guessing how large nuclei are in images that state no pixel size."""

from collections.abc import Iterable

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes
from skimage.filters import threshold_otsu

from uda.appearance.stains import haematoxylin

SIDE = 512


def nuclear_width(images: Iterable[np.ndarray]) -> float:
    """The typical width, in px, of the discs that fit into patches of haematoxylin; 0 if there are none."""
    widths = []
    for image in images:
        stain = cv2.GaussianBlur(haematoxylin(np.ascontiguousarray(image[:SIDE, :SIDE])), (0, 0), 1)
        depth = cv2.distanceTransform(binary_fill_holes(stain > threshold_otsu(stain)).view(np.uint8), cv2.DIST_L2, 5)
        radii = np.sort(depth[(depth >= cv2.dilate(depth, np.ones((7, 7), np.uint8))) & (depth > 0)])
        if len(radii):
            # Weighted by area, so that specks count for little.
            covered = np.cumsum(radii**2)
            widths.append(2 * radii[np.searchsorted(covered, covered[-1] / 2)])
    return float(np.median(widths)) if widths else 0.0
