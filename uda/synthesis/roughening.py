"""Roughening source patches before a CycleGAN sees them.

The generator has no noise input, and a small one invents little: a flat background stays flat, and a solid nucleus
stays solid.
"""

import cv2
import numpy as np

from uda.data.patches import Patch, cut, log_uniform, random_window

HOLLOW_SHARE = 0.5
CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def depth_in_objects(labels: np.ndarray) -> np.ndarray:
    """Each pixel's distance from its object's outline, in px."""
    seams = cv2.morphologyEx(labels.astype(np.float32), cv2.MORPH_GRADIENT, CROSS) > 0
    return cv2.distanceTransform(((labels > 0) & ~seams).view(np.uint8), cv2.DIST_L2, 3)


def noise_field(rng: np.random.Generator, size: int, scales: tuple[float, float], stretch: float) -> np.ndarray:
    noise = rng.standard_normal((128, 128), np.float32)
    return cut(noise, random_window(rng, noise.shape, size, log_uniform(rng, scales), stretch), size, cv2.INTER_CUBIC)


def roughen(rng: np.random.Generator, patch: Patch, clutter: float) -> Patch:
    """Hollow out some nuclei of a dark-on-light patch, and shade all of it with clouds and fibres."""
    assert patch.labels is not None
    size, pixels = len(patch.labels), patch.pixels.astype(np.float32)
    if rng.random() < HOLLOW_SHARE:
        amounts = rng.uniform(0.2, 0.9) + rng.normal(0, 0.2, patch.labels.max(initial=0) + 1)
        core = (depth_in_objects(patch.labels) / rng.uniform(1.5, 3.5)).clip(0, 1)
        hollow = core * (amounts[patch.labels] + 0.25 * noise_field(rng, size, (2, 5), 1)).clip(0, 0.95)
        pixels += (255 - pixels) * hollow[..., None]
    field = (
        noise_field(rng, size, (15, 40), 2)
        + 0.8 * noise_field(rng, size, (3, 8), 12)
        + 0.5 * noise_field(rng, size, (1.5, 3), 8)
    )
    shade = 1 - clutter * rng.uniform(0.3, 1) * (0.5 + 0.35 * field).clip(0, 1)
    return Patch((pixels * shade[..., None]).astype(np.uint8), patch.labels)
