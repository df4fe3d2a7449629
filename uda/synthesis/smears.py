"""Drawn cytology: flat, pale cells that overlap on glass, each with one small nucleus."""

import cv2
import numpy as np

from uda.data.patches import Patch, log_uniform, pick, rotation, tidy
from uda.imaging.stains import from_optical_density
from uda.objects.masks import soft
from uda.synthesis.restaining import HAEMATOXYLIN, tinted, varied
from uda.synthesis.textures import displaced_grid, noise_field

# Light green, eosin and orange G of Papanicolaou's stain, and Giemsa's blue.
CYTOPLASMS = np.array([(0.85, 0.35, 0.35), (0.15, 0.85, 0.45), (0.08, 0.45, 0.88), (0.7, 0.65, 0.25)])
LEAST_GREY_SCRAP = 36  # px, in radius; a smaller one looks just like a dim fluorescent nucleus


def drawn_smear(rng: np.random.Generator, size: int, diameter: float) -> Patch:
    """`diameter` is that of a typical nucleus."""
    labels, density = np.zeros((size, size), np.int32), np.zeros((size, size, 3), np.float32)
    radius, is_grey = diameter * log_uniform(rng, (1.2, 5)), rng.random() < 0.5
    depth, count = log_uniform(rng, (0.1, 0.6)), (size + radius) ** 2 / (3 * radius**2) * log_uniform(rng, (0.25, 1.5))
    centre = rng.uniform(0, size, 2)
    for value in range(1, round(count) + 2):
        own = radius * (np.exp(rng.normal(0, 0.2)) if rng.random() < 0.8 else rng.uniform(0.25, 0.6))
        beside = centre + rotation(rng.uniform(0, 7))[0] * own * rng.uniform(0.7, 1.6)
        centre = beside if rng.random() < 0.4 else rng.uniform(-radius / 2, size + radius / 2, 2)
        colour = np.full(3, 0.58) if is_grey else varied(rng, pick(rng, list(CYTOPLASMS)))
        _add_cell(rng, density, centre, max(own, 0.8 * diameter), colour * depth * np.exp(rng.normal(0.3, 0.35)))
        width, long = diameter * np.exp(rng.normal(0, 0.2)), rng.uniform(1, 1.3)
        place = (centre + rng.normal(0, 0.1 * own, 2)).tolist()
        cv2.ellipse(labels, (place, (width * long, width / long), rng.uniform(0, 180)), value, cv2.FILLED)
    for _ in range(rng.integers(2)):  # a scrap of cytoplasm with no nucleus
        scrap = max(diameter * rng.uniform(0.8, 1.4), LEAST_GREY_SCRAP * is_grey)
        _add_cell(rng, density, rng.uniform(0, size, 2), scrap, colour * rng.uniform(0.15, 0.5))
    x, y = displaced_grid(size, lambda: np.float32(0.04 * diameter) * noise_field(rng, size, (diameter / 2,) * 2, 1))
    labels = cv2.remap(labels, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)
    density = cv2.remap(density, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    mottle = rng.uniform(0.03, 0.2) * noise_field(rng, size, (diameter / 2, 2 * diameter), 4)
    grain = rng.uniform(0.02, 0.15) * noise_field(rng, size, (1.5, 4), 2)
    debris = soft(noise_field(rng, size, (2, 0.3 * diameter + 2), 1.5) > rng.uniform(2, 3.5)) * rng.uniform(0.1, 0.8)
    mucus = soft(noise_field(rng, size, (0.5 * diameter, 1.5 * diameter), 3) + 3 * grain > rng.uniform(1.8, 3), 1.5)
    density += tinted(mucus, np.full(3, depth * rng.uniform(0.1, 0.5)))
    density = cv2.GaussianBlur(density, (0, 0), rng.uniform(0.6, 1.6)) * cv2.merge([np.exp(mottle + grain)] * 3)
    darkness = np.exp(rng.normal(np.log(log_uniform(rng, (0.5, 1.8))), 0.35, labels.max() + 1)) * np.sign(
        np.arange(labels.max() + 1)
    )
    chromatin = soft(darkness[labels], rng.uniform(0.7, 1.8)) * np.exp(2 * grain) + debris
    density += tinted(chromatin.astype(np.float32), np.full(3, 0.58) if is_grey else varied(rng, HAEMATOXYLIN))
    return Patch(from_optical_density(density + np.float32(rng.uniform(0, 0.05))), tidy(labels))


def _add_cell(
    rng: np.random.Generator, density: np.ndarray, centre: np.ndarray, radius: float, colour: np.ndarray
) -> None:
    """A polygon, with creases and with corners that are folded over."""
    count = int(rng.integers(5, 14))
    angles = (np.arange(count) + rng.uniform(-0.35, 0.35, count)) * 2 * np.pi / count
    ring = np.c_[np.cos(angles), np.sin(angles)] * rng.uniform(0.8, 1.15, (count, 1)) * (1, rng.uniform(0.65, 1))
    ring = (centre + radius * ring @ rotation(rng.uniform(0, 7))).astype(np.int32)
    corner = ring.min(axis=0).clip(0)
    part = density[corner[1] : max(ring[:, 1].max() + 1, 0), corner[0] : max(ring[:, 0].max() + 1, 0)]
    if not part.size:
        return
    ring, layers = ring - corner, np.zeros(part.shape[:2], np.float32)
    cv2.fillPoly(layers, [ring], 1)
    for _ in range(rng.integers(0, 4)):
        first = int(rng.integers(count))
        cv2.fillPoly(layers, [ring[np.arange(first, first + 3) % count]], rng.uniform(1.2, 2.4))
        ends = (rng.dirichlet(np.full(count, 0.3), 2) @ ring).astype(int).tolist()
        cv2.line(layers, *ends, rng.uniform(1.2, 2.2), int(rng.integers(1, 3 + int(radius) // 25)))
    part += tinted(layers, colour)
