"""Nuclei inpainting: erasing the nuclei that a synthetic image has no label for."""

import cv2
import numpy as np
from skimage.filters import threshold_otsu

from uda.appearance.stains import haematoxylin
from uda.io.masks import grow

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


def inpaint_unlabelled(rgb: np.ndarray, labelled: np.ndarray) -> np.ndarray:
    """Fill M_aux and its halo from the background. Labelled pixels neither change nor lend their colour."""
    erased = grow(auxiliary_mask(rgb, labelled), HALO) & ~labelled
    filled = fill_holes(rgb, erased | grow(labelled, 1))
    return np.where(erased[..., None], filled, rgb)
