"""Outlines drawn over an image."""

import numpy as np

GREEN = (0, 230, 60)


def outlined(
    rgb: np.ndarray, labels: np.ndarray, colour: tuple[int, int, int] = GREEN, bold: bool = False
) -> np.ndarray:
    """`bold` adds a dark line outside, so that outlines show on any stain."""
    edge = np.zeros(labels.shape, bool)
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        differs = labels[first] != labels[second]
        edge[first] |= differs
        edge[second] |= differs
    picture = rgb.copy()
    if bold:
        picture[edge] //= 4
    picture[edge & (labels > 0)] = colour
    return picture
