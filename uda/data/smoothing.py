"""Smoother outlines for pseudo-labels."""

import numpy as np
from scipy.ndimage import find_objects

from uda.objects.masks import soft

SMOOTHING = 0.1  # of the square root of an object's area
MARGIN = 6


def smoothed_outlines(labels: np.ndarray) -> np.ndarray:
    """Each object keeps its area, and doubtful pixels that no object takes stay doubtful."""
    smoothed, deepest = labels.clip(max=0), np.full(labels.shape, -1e-6, np.float32)
    for value, box in enumerate(find_objects(labels.clip(0)), 1):
        if box is None:
            continue
        around = tuple(slice(max(0, side.start - MARGIN), side.stop + MARGIN) for side in box)
        inside = labels[around] == value
        area = np.count_nonzero(inside)
        depth = soft(inside, SMOOTHING * area**0.5)
        depth -= np.partition(depth, -area, axis=None)[-area]
        won = depth > deepest[around]
        smoothed[around][won], deepest[around][won] = value, depth[won]
    return smoothed
