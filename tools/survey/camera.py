"""A field as a camera stores it: under a lamp, or glowing; with noise, debris and compression."""

import cv2
import numpy as np

from uda.data.optics import compressed
from uda.data.patches import log_uniform, pick
from uda.objects.masks import grow, soft
from uda.synthesis.restaining import tinted
from uda.synthesis.textures import noise_field

FALSE_COLOURS = np.array(
    [(0, 0, 1), (0, 0, 1), (0, 0.45, 1), (0, 1, 1), (0, 1, 0), (1, 0, 0), (1, 0, 1), (0.3, 0.3, 1)]
)


def _shading(rng: np.random.Generator, side: int, most: float) -> np.ndarray:
    return 1 + np.float32(rng.uniform(0, most)) * noise_field(rng, side, (80, 300), 2)


def read_noise(rng: np.random.Generator, shape: tuple[int, ...], loudness: float) -> np.ndarray:
    return np.float32(loudness) * rng.standard_normal(shape, np.float32)


def lit(rng: np.random.Generator, light: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Under a lamp, which may overexpose the glass; and the white that a whole image would show."""
    lamp = rng.uniform(120, 275) * np.exp(-np.abs(rng.normal(0, 0.1, light.shape[2])))
    stored = light * lamp.astype(np.float32) * _shading(rng, len(light), 0.02)[..., None]
    palest = np.exp(-rng.uniform(0, 0.25) * rng.integers(2) * np.array([0.4, 1, 0.6])[: len(lamp)])
    return stored + read_noise(rng, stored.shape, log_uniform(rng, (0.2, 4))), np.minimum(lamp * palest, 255)


def glowing(rng: np.random.Generator, glow: np.ndarray, diameter: float) -> np.ndarray:
    """On a camera's offset, with stray light, debris and noise; in grey, in one false colour, or merged with others."""
    side, gain = len(glow), log_uniform(rng, (15, 330))
    signal, has_nuclei = glow ** rng.uniform(0.7, 1.3), diameter > 0
    peak = min(float(signal.max()), 1)  # of the nuclei; debris is brighter
    if rng.random() < 0.12:
        return _counted(rng, signal / max(peak, 0.1), diameter)
    # Nuclei must stay clear of the noise, or the network would learn to see them in an empty well.
    loudest = min(0.25, 0.02 * diameter) * peak
    noise = loudest * log_uniform(rng, (0.01, 1)) if has_nuclei else log_uniform(rng, (0.01, 0.1))
    gain = max(gain, 12 / max(peak, 0.1)) if has_nuclei else gain
    if rng.random() < 0.25:
        signal = signal + np.float32(rng.uniform(0.02, 0.12)) * (1.5 + noise_field(rng, side, (3, 30), 4)).clip(0)
    if rng.random() < 0.12:  # stray light, brighter on one side
        signal = signal + np.float32(log_uniform(rng, (0.03, 0.4))) * (
            1.5 + noise_field(rng, side, (150, 500), 2)
        ).clip(0)
    if rng.random() < (0.15 if has_nuclei else 0.6):
        specks = (
            soft(rng.random((side, side)) < log_uniform(rng, (1e-4, 5e-3)), 0.5)
            * rng.random((side, side), np.float32) ** 3
        )
        signal = signal + soft(specks, rng.uniform(0.6, 2.5)) * np.float32(noise * log_uniform(rng, (20, 150)))
    offset = pick(rng, [0, rng.uniform(0, 0.15), rng.uniform(0, 0.15), log_uniform(rng, (0.1, 12))])
    stored, form = (
        (signal + np.float32(offset) * _shading(rng, side, 0.06 / max(1, offset) if has_nuclei else 0.12))[..., None],
        rng.random(),
    )
    if form < 0.3:
        stored = tinted(signal, pick(rng, list(FALSE_COLOURS))) + np.float32(min(offset, 0.15))
    for _ in range(rng.integers(1, 3) if form < 0.13 else 0):
        around = soft(signal, rng.uniform(2, 10)) * rng.uniform(0, 3) + rng.uniform(0, 0.4) ** 2 * 3
        marker = (around * (1 + rng.uniform(0.1, 0.6) * noise_field(rng, side, (2, 25), 3))).clip(0)
        stored = stored + tinted(marker, np.eye(3)[rng.integers(3)])
    stored = (stored + read_noise(rng, stored.shape, noise)) * np.float32(
        min(gain, 330 / (1 + offset)) if has_nuclei else gain / (1 + offset)
    )
    return cv2.GaussianBlur(stored, (0, 0), 0.6).reshape(stored.shape) if rng.random() < 0.2 else stored


def _counted(rng: np.random.Generator, signal: np.ndarray, diameter: float) -> np.ndarray:
    """By a detector that counts photons. A wide nucleus shows with few of them in a pixel."""
    photons = log_uniform(rng, (1, 8)) * max(1.5, 40 / max(diameter, 1))
    counts = rng.poisson(signal * photons + log_uniform(rng, (0.01, 0.3)) * (photons if diameter else 20))
    step = pick(rng, [1, 1, log_uniform(rng, (1, 25))])
    return (counts * min(step, 255 / photons) + pick(rng, [0, 0, 100])).astype(np.float32)[..., None]


def with_debris(rng: np.random.Generator, glow: np.ndarray, diameter: float) -> tuple[np.ndarray, np.ndarray]:
    """Lint, or a blot that is out of focus, far brighter than the nuclei; and where it lies."""
    cover = _blot(rng, len(glow), diameter) if rng.random() < 0.5 else arc(rng, len(glow), 6)
    debris = cover * np.float32(log_uniform(rng, (2.5, 12)))
    return glow + debris, grow(debris > 0.4, 3)


def _blot(rng: np.random.Generator, side: int, diameter: float) -> np.ndarray:
    cover, radius = np.zeros((side, side), np.float32), max(diameter, 3) * rng.uniform(1.5, 4)
    axes = round(radius), round(radius * rng.uniform(0.6, 1))
    cv2.ellipse(cover, rng.integers(side, size=2).tolist(), axes, rng.uniform(0, 360), 0, 360, 1, cv2.FILLED)
    return soft(cover, radius * rng.uniform(0.1, 0.35))


def arc(rng: np.random.Generator, side: int, widest: int) -> np.ndarray:
    """The cover of lint, or of a bubble's rim."""
    cover, turn, axes = np.zeros((side, side), np.float32), rng.uniform(0, 360), rng.integers(side // 3, 2 * side, 2)
    centre = rng.integers(side, size=2) - axes[0] * np.array([np.cos(np.radians(turn)), np.sin(np.radians(turn))])
    ends, width = (-rng.uniform(30, 180), rng.uniform(30, 180)), int(rng.integers(widest)) + 1
    cv2.ellipse(cover, centre.astype(int).tolist(), axes.tolist(), turn, *ends, 1, width)
    return soft(cover, rng.uniform(0.6, 2))


def with_sensor_faults(rng: np.random.Generator, stored: np.ndarray) -> np.ndarray:
    """Hot pixels, and rows that are read out at different levels."""
    if rng.random() < 0.1:
        is_hot = rng.random((*stored.shape[:2], 1)) < log_uniform(rng, (1e-4, 3e-3))
        stored = stored + is_hot * np.float32(np.ptp(stored) * log_uniform(rng, (0.5, 10)))
    if rng.random() < 0.06:
        stored = stored + read_noise(rng, (len(stored), 1, 1), float(stored.std()) * log_uniform(rng, (0.05, 0.5)))
    return stored


def saved(rng: np.random.Generator, stored: np.ndarray) -> np.ndarray:
    pixels = np.atleast_3d(cv2.convertScaleAbs(np.maximum(stored, 0)))
    return compressed(pixels, int(rng.integers(55, 96))) if rng.random() < 0.25 else pixels
