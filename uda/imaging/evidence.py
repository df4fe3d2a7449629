"""What speaks for a nucleus with no model, in images that are dark on white. Training leans on it."""

import cv2
import numpy as np
import skimage

from uda.imaging.stains import FLUORESCENCE, HE, IHC, Stains, dab, darkness, haematoxylin

LARGEST_NUCLEUS = 41


def nuclear_stains(pixels: np.ndarray, stains: Stains) -> list[np.ndarray]:
    """How much each pixel has of each stain that nuclei may carry."""
    if stains.kind == FLUORESCENCE:
        # Otherwise the brightest nuclei pull Otsu's cut above all the others.
        return [np.sqrt(1 - pixels[..., 0] / np.float32(255))]
    if stains.kind in (HE, IHC):
        return [haematoxylin(pixels), dab(pixels)] if stains.has_dab else [haematoxylin(pixels)]
    return [darkness(pixels)]


def blobs(pixels: np.ndarray, stains: Stains) -> tuple[np.ndarray, np.ndarray]:
    """Pixels with much of a nuclear stain, and pixels with more of it than their surroundings."""
    dark, pale = np.any([stained_blobs(stain) for stain in nuclear_stains(pixels, stains)], axis=0)
    return dark, pale


def likely_nuclei(pixels: np.ndarray, stains: Stains) -> np.ndarray:
    """Pixels in both kinds of blob."""
    return np.logical_and(*blobs(pixels, stains))


def stained_blobs(stain: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels with much of a stain, and pixels with more of it than their surroundings, as pale nuclei have."""
    stain = cv2.GaussianBlur(stain, (0, 0), 1.5)
    raised = cv2.morphologyEx(stain, cv2.MORPH_TOPHAT, np.ones((LARGEST_NUCLEUS,) * 2, np.uint8))
    dark = stain > skimage.filters.threshold_otsu(stain)
    # Lower than Otsu's cut, which the darkest nuclei pull up.
    pale = (raised > 0.8 * skimage.filters.threshold_otsu(raised)) & (stain > np.median(stain))
    disk = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    return dark, cv2.morphologyEx(pale.view(np.uint8), cv2.MORPH_OPEN, disk).view(bool)
