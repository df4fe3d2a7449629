"""Things that are dark or round but are no nuclei, drawn over labelled patches."""

from collections.abc import Callable

import cv2
import numpy as np

from uda.appearance.stains import from_optical_density, optical_density
from uda.data.patches import Patch, log_uniform, pick, tidy
from uda.io.masks import DOUBTFUL, soft
from uda.synthesis.restaining import DAB, tinted, varied
from uda.synthesis.textures import noise_field

INKS = np.array([(1.9, 0.5, 0.7), (1.9, 1.3, 0.3), (1.4, 1.4, 1.4), (0.2, 1.6, 1.2), (1.6, 0.6, 1.5)])
BLOOD = np.array([0.2, 1.3, 0.95])

# Each takes and returns the optical density and the labels.
Layers = tuple[np.ndarray, np.ndarray]


def _band(rng: np.random.Generator, size: int, half_widths: tuple[float, float]) -> np.ndarray:
    angle, (y, x) = rng.uniform(0, np.pi), np.indices((size, size), np.float32) - size / 2
    across = x * np.cos(angle) + y * np.sin(angle) + rng.uniform(2, 9) * noise_field(rng, size, (15, 40), 1)
    return np.abs(across + rng.uniform(-0.5, 0.5) * size) < log_uniform(rng, half_widths)


def _glass(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    return np.full_like(density, rng.uniform(0, 0.12)), 0 * labels


def _ink(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """It lies on the cover glass, so it is out of focus."""
    if rng.random() < 0.5:
        density, labels = _glass(rng, density, labels)
    blotches = (1 + rng.uniform(0.1, 0.5) * noise_field(rng, len(labels), (7, 32), 2)).clip(0.05)
    depth = soft(_band(rng, len(labels), (20, 200)), rng.uniform(2, 7)) * blotches * log_uniform(rng, (0.3, 1.6))
    hidden = (depth > 0.7) & (labels > 0)
    return density + tinted(depth, varied(rng, pick(rng, list(INKS)), 0.25)), np.where(hidden, DOUBTFUL, labels)


def _fold(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    band, size = _band(rng, len(labels), (7, 35)), len(labels)
    layers = (rng.uniform(2, 5) + 0.7 * noise_field(rng, size, (5, 14), 14)).clip(1)
    cover = cv2.merge([soft(band, rng.uniform(1, 3))] * 3)
    folded = tinted(layers, np.maximum(cv2.mean(density)[:3], 0.15))
    return density * (1 - cover) + folded * cover, labels * ~band


def _dust(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    if rng.random() < 0.3:
        density, labels = _glass(rng, density, labels)
    specks = np.zeros(labels.shape, np.uint8)
    for _ in range(rng.integers(2, 8)):
        corners = rng.uniform(0, len(labels), 2) + rng.normal(0, log_uniform(rng, (2.5, 10)), (rng.integers(4, 9), 2))
        cv2.fillPoly(specks, [corners.astype(np.int32)], 1)
    depth = soft(specks, rng.uniform(0.2, 1.2)) * log_uniform(rng, (1.5, 5))
    return density + tinted(depth, varied(rng, np.ones(3), 0.08)), labels * (specks == 0)


def _red_cells(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    cells, middle = np.zeros(labels.shape, np.float32), rng.uniform(0, len(labels), 2)
    for _ in range(rng.integers(2, 16)):
        centre, width = (middle + rng.normal(0, 25, 2)).tolist(), rng.uniform(14, 26)
        shape = (centre, (width, width * rng.uniform(0.4, 1)), rng.uniform(0, 180))
        cv2.ellipse(cells, shape, rng.uniform(0.7, 1.3), cv2.FILLED)
        cv2.circle(cells, np.rint(centre).astype(int).tolist(), int(width / 7), rng.uniform(0.4, 1), cv2.FILLED)
    cells *= labels == 0
    displaced = cv2.merge([1 - soft(cells > 0)] * 3)
    return density * displaced + tinted(soft(cells), varied(rng, BLOOD, 0.2) * log_uniform(rng, (0.6, 1.7))), labels


def _membranes(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """DAB on the cells' borders, or all through their cytoplasm."""
    if labels.max() < 1:
        return density, labels
    distance, cells = cv2.distanceTransformWithLabels((labels <= 0).view(np.uint8), cv2.DIST_L2, 3)
    cells = cells * (distance < rng.uniform(4, 16)) * (rng.random(cells.max() + 1) < rng.uniform(0.4, 1))[cells]
    width = np.ones((rng.integers(2, 5),) * 2, np.uint8)
    borders = cv2.morphologyEx(cells.astype(np.float32), cv2.MORPH_GRADIENT, width) > 0
    stain = (borders + (cells > 0) * rng.uniform(0, 0.8)) * (labels == 0)
    grain = np.exp(0.3 * noise_field(rng, len(labels), (2, 10), 1))
    return density + tinted(soft(stain, 1.1) * grain, varied(rng, DAB) * log_uniform(rng, (0.6, 2.5))), labels


def _noise(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """What smoothing leaves of a camera's noise."""
    if rng.random() < 0.5:
        density, labels = _glass(rng, density, labels)
    blotches = noise_field(rng, len(labels), (2, 9), 1) * rng.uniform(0.02, 0.08) + rng.uniform(0, 0.15)
    return density + tinted(blotches.clip(0), np.ones(3)), labels


ARTEFACTS: list[Callable[[np.random.Generator, np.ndarray, np.ndarray], Layers]] = [
    *(_ink, _ink, _fold, _dust, _dust, _red_cells, _red_cells, _membranes, _noise)
]


def with_artefact(rng: np.random.Generator, patch: Patch) -> Patch:
    assert patch.labels is not None
    density, labels = pick(rng, ARTEFACTS)(rng, optical_density(patch.pixels), patch.labels)
    return Patch(from_optical_density(density), tidy(labels))
