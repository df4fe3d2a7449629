"""Nuclei inpainting: erasing the nuclei that a synthetic image has no label for."""

import cv2
import numpy as np
from skimage.filters import threshold_otsu

from uda.imaging.stains import haematoxylin
from uda.objects.masks import grow

TELEA_RADIUS = 3
HALO = 2  # px around a nucleus that still carry its colour


def otsu_nuclei(rgb: np.ndarray) -> np.ndarray:
    stain = haematoxylin(rgb)
    return stain > threshold_otsu(stain)


def auxiliary_mask(rgb: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """M_aux = (otsu(S) ∪ M) − M."""
    return otsu_nuclei(rgb) & ~labelled


def fill_holes(rgb: np.ndarray, holes: np.ndarray) -> np.ndarray:
    return cv2.inpaint(rgb, holes.astype(np.uint8), TELEA_RADIUS, cv2.INPAINT_TELEA)


def invented_nuclei(rgb: np.ndarray, labelled: np.ndarray, least_width: int) -> np.ndarray:
    """The part of M_aux that could be a nucleus. The rest is stroma and the soft edges of labelled nuclei."""
    stain, candidates = cv2.GaussianBlur(haematoxylin(rgb), (0, 0), 1), auxiliary_mask(rgb, grow(labelled, HALO))
    if labelled.any() and not labelled.all():
        candidates &= stain > (np.median(stain[labelled]) + np.median(stain[~labelled])) / 2
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (least_width, least_width))
    return cv2.morphologyEx(candidates.view(np.uint8), cv2.MORPH_OPEN, disc).view(bool)


def inpaint_unlabelled(rgb: np.ndarray, labelled: np.ndarray, least_width: int = 0) -> np.ndarray:
    """Fill M_aux and its halo from the background. Labelled pixels neither change nor lend their colour."""
    found = invented_nuclei(rgb, labelled, least_width) if least_width else auxiliary_mask(rgb, labelled)
    if not found.any():
        return rgb
    erased = grow(found, HALO) & ~labelled
    filled = fill_holes(rgb, erased | grow(labelled, 1))
    return np.where(erased[..., None], filled, rgb)
