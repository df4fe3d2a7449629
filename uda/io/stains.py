"""Optical density, haematoxylin and glass in 8-bit brightfield images."""

import cv2
import numpy as np
from skimage.color import hed_from_rgb

_DENSITY = -np.log(np.maximum(np.arange(256, dtype=np.float32), 1) / 255)
# Grey levels: glass is brighter than the first; unscanned or padded areas are darker than the second.
GLASS, BLACK = 215, 6


def optical_density(rgb: np.ndarray) -> np.ndarray:
    return cv2.LUT(rgb, _DENSITY)


def from_optical_density(density: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(np.exp(-density), alpha=255)


def haematoxylin(rgb: np.ndarray) -> np.ndarray:
    """The first channel of scikit-image's `rgb2hed`, in units of optical density."""
    return np.maximum(cv2.transform(optical_density(rgb), hed_from_rgb[:, :1].T), 0)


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
