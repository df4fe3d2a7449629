"""What cameras and people put on or round a picture: margins, an eyepiece's dark surround, scale bars and text."""

import numpy as np

from tools.survey.camera import read_noise
from uda.data.patches import log_uniform, pick
from uda.objects.masks import grow, soft
from uda.synthesis.graphics import caption, margin, small_print


def with_graphics(rng: np.random.Generator, stored: np.ndarray, is_lit: bool) -> tuple[np.ndarray, np.ndarray]:
    """Of (side, side, C) stored values; and where they now show no specimen."""
    cover, shade, nothing = pick(rng, [_margin, _lettering, _lettering, _field_stop if is_lit else _margin])(
        rng, stored
    )
    return stored + (shade - stored) * cover[..., None], nothing


def _margin(rng: np.random.Generator, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    outside, shade = margin(rng, len(stored)), pick(rng, [255, 255, 0, 0, rng.uniform(0, 255)])
    return outside.astype(np.float32), np.full(1, shade, np.float32), outside


def _field_stop(rng: np.random.Generator, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Its edge is out of focus, and the camera's offset and noise show beyond it."""
    side, angle = len(stored), rng.uniform(0, 2 * np.pi)
    radius, (y, x) = side * log_uniform(rng, (0.4, 6)), np.indices((side, side), np.float32) - side / 2
    away = radius * rng.uniform(0, 0.5) if radius < side / 1.5 else radius + side * rng.uniform(-0.4, 0.3)
    cover = soft(np.hypot(y - away * np.sin(angle), x - away * np.cos(angle)) > radius, log_uniform(rng, (0.5, 14)))
    dark = np.float32(np.quantile(stored, 0.2) * rng.uniform(0, 0.15))
    return cover, dark + read_noise(rng, stored.shape, rng.uniform(0, 2)), cover > 0.3


def _lettering(rng: np.random.Generator, stored: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    cover = caption(rng, len(stored), (5, 26)) if rng.random() < 0.45 else small_print(rng, len(stored), (9, 70))
    shade = np.array([0 if stored.mean() > 100 and rng.random() < 0.7 else pick(rng, [255, 255, 200])], np.float32)
    if stored.shape[2] == 3 and rng.random() < 0.2:
        shade = rng.permutation(np.array([255, 0, pick(rng, [0, 255])], np.float32))
    return cover, shade, grow(cover > 0.2, 6)
