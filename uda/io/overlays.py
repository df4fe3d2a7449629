"""Outlines drawn over an image."""

import numpy as np
from skimage.segmentation import find_boundaries

GREEN = (0, 230, 60)


def outlined(rgb: np.ndarray, labels: np.ndarray, colours: np.ndarray | tuple[int, int, int] = GREEN) -> np.ndarray:
    """`colours` is one colour, or an array with a row for each label."""
    edge = find_boundaries(labels, mode="inner") & (labels > 0)
    picture = rgb.copy()
    picture[edge] = colours[labels[edge]] if isinstance(colours, np.ndarray) else colours
    return picture
