"""Optical density, stains and glass in 8-bit brightfield images."""

import cv2
import numpy as np
import skimage

# The optical density of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston, 2001).
RGB_FROM_HED = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
HED_FROM_RGB = np.linalg.inv(RGB_FROM_HED)
LARGEST_NUCLEUS = 41
_DENSITY = -np.log(np.maximum(np.arange(256, dtype=np.float32), 1) / 255)
# Grey levels: glass is brighter than the first; unscanned or padded areas are darker than the second.
GLASS, BLACK = 215, 6


def optical_density(rgb: np.ndarray) -> np.ndarray:
    """As a natural logarithm."""
    return cv2.LUT(rgb, _DENSITY)


def from_optical_density(density: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(np.exp(-density), alpha=255)


def _unmixed(rgb: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return np.maximum(cv2.transform(optical_density(rgb), weights[None] / np.log(10)), 0)


def haematoxylin(rgb: np.ndarray) -> np.ndarray:
    """The first channel of scikit-image's `rgb2hed`, as an optical density to base 10."""
    return _unmixed(rgb, HED_FROM_RGB[:, 0])


def eosin(rgb: np.ndarray) -> np.ndarray:
    return _unmixed(rgb, HED_FROM_RGB[:, 1])


def dab(rgb: np.ndarray) -> np.ndarray:
    """As in QuPath's H-DAB, where the third stain is whatever the two leave."""
    two = RGB_FROM_HED[[0, 2]]
    return _unmixed(rgb, np.linalg.inv(np.vstack([two, np.cross(*two)]))[:, 1])


def darkness(rgb: np.ndarray) -> np.ndarray:
    return _unmixed(rgb, np.full(3, 1 / 3))


def tissue(rgb: np.ndarray, inverted_fluorescence: bool = False) -> np.ndarray:
    """Where a dark-on-light image could hold a nucleus: not on glass, black padding or a field of mere noise."""
    smooth = cv2.blur(rgb, (5, 5))
    # Smoothing leaves a fifth of the spread of pure noise, and most of that of any structure.
    if cv2.meanStdDev(smooth)[1].max() <= 0.3 * cv2.meanStdDev(rgb)[1].max():
        return np.zeros(rgb.shape[:2], bool)
    if inverted_fluorescence:
        return smooth[..., 0] < 250
    red, green, blue = cv2.split(smooth)
    return (cv2.min(cv2.min(red, green), blue) < GLASS) & (cv2.max(cv2.max(red, green), blue) > BLACK)


def is_soot(colours: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """Of (N, 3) colours in a tile. Dust and carbon are black, which no nucleus is in H&E, though in IHC it may be."""
    red, green, blue = tile[::8, ::8].mean(axis=(0, 1))
    brightest = colours.max(axis=1)
    return (green + 8 < min(red, blue)) & (brightest < 90) & (np.ptp(colours, axis=1) < 0.15 * brightest + 3)


def in_black_ink(places: np.ndarray, tile: np.ndarray) -> np.ndarray:
    """Of (N, 2) places in a brightfield tile. All round them it is dark and out of focus, as no tissue is."""
    colours = tile[places[:, 0], places[:, 1]]
    inked = (colours.max(axis=1) < 60) & (np.ptp(colours, axis=1) < 8)
    for index in np.flatnonzero(inked):
        top, left = (places[index] - 24).clip(0)
        around = tile[top : top + 48, left : left + 48, 1].astype(np.int16)
        inked[index] = np.percentile(around, 75) < 100 and np.abs(np.diff(around, 2)).mean() < 2.2
    return inked


def stained_blobs(stain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels with much of a stain, and pixels with more of it than their surroundings, as pale nuclei have."""
    stain = cv2.GaussianBlur(stain, (0, 0), 1.5)
    raised = cv2.morphologyEx(stain, cv2.MORPH_TOPHAT, np.ones((LARGEST_NUCLEUS,) * 2, np.uint8))
    dark = stain > skimage.filters.threshold_otsu(stain)
    # Lower than Otsu's cut, which the darkest nuclei pull up.
    pale = (raised > 0.8 * skimage.filters.threshold_otsu(raised)) & (stain > np.median(stain))
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    return dark, cv2.morphologyEx(pale.view(np.uint8), cv2.MORPH_OPEN, disk).view(bool)
