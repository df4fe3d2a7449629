"""Outlines drawn over an image."""

import numpy as np
from skimage.segmentation import find_boundaries

GREEN = (0, 230, 60)


def outlined(rgb: np.ndarray, labels: np.ndarray, colour: tuple[int, int, int] = GREEN) -> np.ndarray:
    picture = rgb.copy()
    picture[find_boundaries(labels, mode="inner") & (labels > 0)] = colour
    return picture
