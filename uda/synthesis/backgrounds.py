"""Target images with their nuclei erased, and the colour that those nuclei had."""

from dataclasses import dataclass

import cv2
import numpy as np

from uda.imaging.evidence import LARGEST_NUCLEUS, blobs, nuclear_stains
from uda.imaging.stains import Stains, is_brown, optical_density
from uda.objects.masks import grow
from uda.synthesis.inpainting import HALO, fill_holes


@dataclass(frozen=True)
class Background:
    pixels: np.ndarray
    nuclear_density: np.ndarray  # the optical density of a typical nucleus, (3,)
    brown: np.ndarray | None  # that of the others, in IHC


def erase_nuclei(rgb: np.ndarray, sure: np.ndarray, suspect: np.ndarray, stains: Stains) -> Background:
    """Take the stain's colour from `sure` pixels, and erase those and the `suspect` ones."""
    stained = optical_density(rgb)[sure if sure.any() else ...].reshape(-1, 3)[::3]
    counterstained = ~is_brown(stained)
    typical = np.median(stained[counterstained if stains.has_dab and counterstained.any() else ...], axis=0)
    holes = _with_enclosed(grow(sure | suspect, HALO))
    # Half size is four times as fast, and a fill is smooth anyway.
    height, width = holes.shape
    half = (max(1, width // 2), max(1, height // 2))
    small_holes = cv2.resize(holes.astype(np.float32), half, interpolation=cv2.INTER_AREA) > 0
    fill = cv2.resize(fill_holes(cv2.resize(rgb, half, interpolation=cv2.INTER_AREA), small_holes), (width, height))
    smooth = np.where(holes[..., None], fill, rgb)
    return Background(
        _lend_texture(smooth, holes), typical.astype(np.float32), stains.vectors[1] if stains.has_dab else None
    )


def _with_enclosed(holes: np.ndarray) -> np.ndarray:
    """A vesicular nucleus shows only its rim; its clear inside must go too."""
    _, islands, statistics, _ = cv2.connectedComponentsWithStats((~holes).view(np.uint8), connectivity=4)
    return holes | (statistics[:, cv2.CC_STAT_AREA] < LARGEST_NUCLEUS**2 / 3)[islands]


def _lend_texture(rgb: np.ndarray, holes: np.ndarray) -> np.ndarray:
    """Give the fills the grain of nearby tissue, so that smoothness does not come to mean background."""
    pixels = rgb.astype(np.float32)
    grain = pixels - cv2.GaussianBlur(pixels, (0, 0), 3)
    bare = holes.copy()
    for shift in ((23, 31), (-37, 17), (41, -29), (-19, -43), (61, 7), (-5, 67)):
        usable = bare & ~np.roll(holes, shift, (0, 1))
        rows, columns = np.nonzero(usable)
        pixels[rows, columns] += grain[(rows - shift[0]) % len(grain), (columns - shift[1]) % grain.shape[1]]
        bare &= ~usable
    return pixels.clip(0, 255).astype(np.uint8)


def unguided_background(rgb: np.ndarray, stains: Stains) -> Background:
    dark, pale = blobs(rgb, stains)
    # Where nuclei are few, Otsu's cut takes in tissue, so only the more stained half shows their colour.
    stain = nuclear_stains(rgb, stains)[0]
    sure = dark & (stain >= np.median(stain[dark])) if dark.any() else dark
    return erase_nuclei(rgb, sure, dark | pale, stains)
