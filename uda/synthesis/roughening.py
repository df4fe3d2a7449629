"""Roughening source patches before a CycleGAN sees them.

The generator has no noise input, and a small one invents little: a flat background stays flat, and a solid nucleus
stays solid.
"""

import cv2
import numpy as np

from uda.data.patches import Patch
from uda.objects.masks import soft
from uda.synthesis.textures import depth_in_objects, displaced_grid, noise_field

BACKGROUND_GAIN = 0.3
DISPLACED = 0.6  # of the clutter, by a nucleus


def roughen(rng: np.random.Generator, patch: Patch, clutter: float) -> Patch:
    """A grey, dark-on-light patch with its nuclei varied in depth, grain and hollowness, and clutter between them."""
    assert patch.labels is not None
    labels, ink = patch.labels.clip(0), 1 - patch.pixels.mean(axis=2, dtype=np.float32) / 255
    areas = np.bincount(labels.ravel())

    def trait(low: float, high: float, scatter: float) -> np.ndarray:
        return (rng.uniform(low, high) + rng.normal(0, scatter, len(areas))).astype(np.float32)

    depth, hollow = trait(0.4, 0.75, 0.1).clip(0.22, 0.9), trait(-0.4, 0.85, 0.2).clip(0, 0.9)
    gain = depth / np.maximum(np.bincount(labels.ravel(), ink.ravel()) / np.maximum(areas, 1), 0.1)
    gain[0] = BACKGROUND_GAIN
    # A nucleus glows a little beyond its outline.
    nearest = np.where(labels, labels, cv2.dilate(labels.astype(np.float32), np.ones((5, 5))).astype(int))
    cover = soft(labels > 0, rng.uniform(0.6, 1.3))
    core = (depth_in_objects(labels) / rng.uniform(1.5, 3.5)).clip(0, 1)
    grain = (depth * (trait(0.04, 0.2, 0.035) + 0.14 * hollow))[nearest] * noise_field(rng, len(labels), (2, 5), 1.3)
    ink = ink * gain[nearest] * (1 - core * hollow[labels]) + cover * grain
    light = (1 - ink.clip(0, 1)) * (1 - clutter * _clutter(rng, len(labels)) * (1 - DISPLACED * cover))
    return Patch(cv2.merge([(255 * light).clip(0, 255).astype(np.uint8)] * 3), patch.labels)


def _clutter(rng: np.random.Generator, size: int) -> np.ndarray:
    """Noise from 0 to 1.6 that a generator can turn into cytoplasm, wavy fibres, membranes and lumens."""

    def noise(finest: float, coarsest: float, stretch: float = 1) -> np.ndarray:
        return noise_field(rng, size, (finest, coarsest), stretch)

    waviness = np.float32(rng.uniform(2, 9))
    x, y = displaced_grid(size, lambda: waviness * noise(20, 40))
    fibres = cv2.remap(noise(7, 14, rng.uniform(2.6, 13)), x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    membranes = np.exp(-np.square(noise(9, 22, 3) / rng.uniform(0.1, 0.25))) * (0.5 + 0.6 * noise(8, 20)).clip(0, 1.3)
    body = rng.uniform(0.4, 0.9) + 0.25 * noise(18, 45, 2) + rng.uniform(0.03, 0.15) * noise(2, 4)
    body += rng.uniform(0.05, 0.35) * fibres + rng.uniform(0, 0.8) * membranes
    solid = (3 * (noise(12, 40, 4) + 0.3 * fibres + rng.uniform(0.7, 2.2))).clip(0, 1)
    return soft((body * solid).clip(0, 1.6), 0.7)
