"""Patches in the colours of other parts of the target, so that no image's colours come to stand for its tissue."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from uda.data.patches import Crops, Patch
from uda.imaging.stains import from_optical_density, optical_density

PALETTES, PALETTE_SIDE = 200, 192
LEAST_VARIANCE = 1e-3  # or the noise of bare glass would be stretched into tissue


class Palette(NamedTuple):
    """The mean of the optical density, and the square root of its covariance."""

    mean: np.ndarray
    spread: np.ndarray


def palette_of(pixels: np.ndarray) -> Palette:
    density = optical_density(np.ascontiguousarray(pixels[::3, ::3])).reshape(-1, 3).astype(float)
    variances, axes = np.linalg.eigh(np.cov(density.T) + LEAST_VARIANCE * np.eye(3))
    return Palette(density.mean(axis=0), (axes * np.sqrt(variances)) @ axes.T)


def palettes_of(images: Sequence[Patch]) -> list[Palette]:
    rng, crops = np.random.default_rng(0), Crops(images, (1, 1))
    return [palette_of(crops.draw(rng, PALETTE_SIDE).pixels) for _ in range(PALETTES)]


def recoloured(patch: Patch, palette: Palette, strength: float) -> Patch:
    """At `strength` 1 it has that palette."""
    own = palette_of(patch.pixels)
    mixing = palette.spread @ np.linalg.inv(own.spread)
    transfer = strength * np.c_[mixing, palette.mean - mixing @ own.mean] + (1 - strength) * np.eye(3, 4)
    return Patch(from_optical_density(cv2.transform(optical_density(patch.pixels), transfer).clip(0)), patch.labels)
