"""A procedural pair of domains, fluorescence and H&E, for trying the pipeline with no download."""

from pathlib import Path

import cv2
import numpy as np

from uda.datasets.folders import write_sample

HAEMATOXYLIN, EOSIN = np.array([0.65, 0.70, 0.29]), np.array([0.07, 0.99, 0.11])


def _noise(rng: np.random.Generator, size: int, sigma_x: float, sigma_y: float | None = None) -> np.ndarray:
    noise = cv2.GaussianBlur(rng.standard_normal((size, size)), (0, 0), sigma_x, sigmaY=sigma_y or sigma_x)
    return noise / noise.std()


def phantom_labels(rng: np.random.Generator, size: int, radius: float, count: int) -> np.ndarray:
    """Up to `count` ellipses, which may touch but do not overlap."""
    labels, placed = np.zeros((size, size), np.int32), 0
    for _ in range(4 * count):
        own, elongation = radius * rng.uniform(0.75, 1.25), rng.uniform(1, 1.3)
        axes, reach = (round(own * elongation), round(own / elongation)), int(own * elongation) + 1
        x, y = rng.integers(size, size=2).tolist()
        top, left = max(y - reach, 0), max(x - reach, 0)
        near = labels[top : y + reach + 1, left : x + reach + 1]
        stamp = cv2.ellipse(
            np.zeros(near.shape, np.uint8), (x - left, y - top), axes, rng.uniform(0, 180), 0, 360, 1, -1
        )
        if placed < count and not near[stamp > 0].any():
            placed += 1
            near[stamp > 0] = placed
    return labels


def _shading(rng: np.random.Generator, labels: np.ndarray, low: float, grain: float) -> np.ndarray:
    level = np.r_[0, rng.uniform(low, 1, labels.max())][labels]
    return cv2.GaussianBlur(level * (1 + grain * _noise(rng, len(labels), 1.3)), (0, 0), 0.8).clip(0)


def fluorescence_phantom(rng: np.random.Generator, size: int = 192) -> tuple[np.ndarray, np.ndarray]:
    """12-bit values in a 16-bit image, and its labels."""
    labels = phantom_labels(rng, size, 12, size**2 // 1700)
    return (150 + 2200 * _shading(rng, labels, 0.5, 0.1) + rng.normal(0, 15, labels.shape)).astype(np.uint16), labels


def stained_phantom(rng: np.random.Generator, size: int = 192, area_each: int = 1300) -> tuple[np.ndarray, np.ndarray]:
    """RGB with purple nuclei on pink, fibrous tissue, and its labels."""
    labels = phantom_labels(rng, size, 9, size**2 // area_each)
    fibres = np.rot90(_noise(rng, size, 7, 1.5), rng.integers(2))
    eosin = (0.5 + 0.16 * fibres + 0.15 * _noise(rng, size, 9)).clip(0.03)
    nuclear = _shading(rng, labels, 0.6, 0.2)
    density = (1.3 * nuclear + 0.25 * eosin)[..., None] * HAEMATOXYLIN + (eosin * (1 - nuclear).clip(0.3))[
        ..., None
    ] * EOSIN
    return (245 * np.exp(-density) + rng.normal(0, 2, density.shape)).clip(0, 255).astype(np.uint8), labels


def write_phantom(folder: Path, count: int = 16, size: int = 192, seed: int = 0) -> None:
    """Three dataset folders: source, target (with no masks) and test."""
    rng = np.random.default_rng(seed)
    for index in range(count):
        write_sample(folder / "source", f"fluorescence_{index:02d}", *fluorescence_phantom(rng, size))
        write_sample(folder / "target", f"stained_{index:02d}", stained_phantom(rng, size)[0], None)
    for index in range(max(2, count // 3)):
        write_sample(folder / "test", f"held_out_{index:02d}", *stained_phantom(rng, size))
