"""Outlines drawn over an image."""

import numpy as np

GREEN = (0, 230, 60)


def outlined(
    rgb: np.ndarray, labels: np.ndarray, colour: tuple[int, int, int] | np.ndarray = GREEN, bold: bool = False
) -> np.ndarray:
    """`colour` is one for all, or an image of them. `bold` adds a dark line outside, which shows on any stain."""
    edge = np.zeros(labels.shape, bool)
    for first, second in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        differs = labels[first] != labels[second]
        edge[first] |= differs
        edge[second] |= differs
    picture = rgb.copy()
    if bold:
        picture[edge] //= 4
    edge &= labels > 0
    picture[edge] = colour[edge] if isinstance(colour, np.ndarray) else colour
    return picture
