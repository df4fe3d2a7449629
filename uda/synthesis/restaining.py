"""Labelled patches in other stains than their own."""

import cv2
import numpy as np

from uda.appearance.stains import HED_FROM_RGB, RGB_FROM_HED, from_optical_density, optical_density
from uda.data.patches import Patch, log_uniform
from uda.io.masks import soft
from uda.synthesis.textures import noise_field

HAEMATOXYLIN, EOSIN, DAB = RGB_FROM_HED.astype(np.float32)
PALE_BLUE = np.array([0.75, 0.55, 0.25], np.float32)


def tinted(amount: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """(H, W) and (3,) → (H, W, 3)."""
    return cv2.merge([amount * np.float32(part) for part in colour])


def varied(rng: np.random.Generator, colour: np.ndarray, spread: float = 0.12) -> np.ndarray:
    return colour * np.exp(rng.normal(0, spread, 3))


def browned(rng: np.random.Generator, patch: Patch, colour: np.ndarray) -> Patch:
    """Some of the nuclei stained with DAB, from faint and grainy to nearly black."""
    assert patch.labels is not None
    labels, density = patch.labels.clip(0), optical_density(patch.pixels)
    count = labels.max() + 1
    strengths = np.exp(rng.uniform(np.log(0.8), np.log(7), count)) * (rng.random(count) < rng.uniform(0.1, 0.8))
    strengths[0] = 0
    grain = np.exp(rng.uniform(0.05, 0.45) * noise_field(rng, len(labels), (1.5, 5), 1))
    cover, own = soft(strengths[labels] > 0), cv2.transform(density, np.ones((1, 3)))
    brown = soft(strengths[labels], rng.uniform(0.7, 1.6)) * grain * 0.6 + cover * own * 0.5
    kept = cv2.merge([1 - cover * np.float32(rng.uniform(0.4, 0.95))] * 3)
    return Patch(from_optical_density(density * kept + tinted(brown, colour / colour.sum())), patch.labels)


def _cytoplasmic_dab(rng: np.random.Generator, labels: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Sheets of brown cells, whose nuclei show only as paler, bluer windows."""
    sheets = soft(noise_field(rng, len(labels), (40, 90), 2) > rng.uniform(-1.5, 0), 2.5)
    windows = soft(labels > 0, rng.uniform(0.9, 1.8)) * rng.uniform(0.4, 0.9)
    depth = log_uniform(rng, (0.7, 2.2)) * np.exp(rng.uniform(0.08, 0.25) * texture.clip(-3, 3))
    return (sheets * (1 - windows) * depth).astype(np.float32)


def restained(rng: np.random.Generator, patch: Patch) -> Patch:
    """As darker H&E, as IHC, or in two random dyes; and sometimes in grey."""
    assert patch.labels is not None
    density, kind = optical_density(patch.pixels), rng.choice(3, p=[0.62, 0.28, 0.1])
    nuclear, other = cv2.split(cv2.transform(density, HED_FROM_RGB[:, :2].T))
    # Whatever their colour was, nuclei take the nuclear stain.
    least = soft(patch.labels > 0) * cv2.transform(density, np.full((1, 3), 0.45))
    nuclear, other = np.maximum(nuclear, least), np.maximum(other, 0)
    # Dense cytoplasm and fibres, which nuclei partly displace.
    size = len(nuclear)
    field = noise_field(rng, size, (12, 40), 2) + 0.7 * noise_field(rng, size, (3, 8), 10)
    field += 0.4 * noise_field(rng, size, (1.5, 3), 4)
    # The patch's own grain, strengthened, is more like tissue than any noise.
    grain = nuclear + other - cv2.GaussianBlur(nuclear + other, (0, 0), 4)
    field += grain / (grain.std() + 0.02) * np.float32(rng.uniform(0, 2))
    cytoplasm = (rng.uniform(0.5, 1) + rng.uniform(0.05, 0.35) * field).clip(0) * rng.uniform(0, 1)
    cytoplasm = cytoplasm * (1 - soft(patch.labels > 0) * np.float32(rng.uniform(0, 0.6)))
    if kind == 0:
        first = varied(rng, HAEMATOXYLIN + rng.uniform(0, 0.4) * EOSIN) * log_uniform(rng, (0.8, 2.1))
        nuclear = nuclear + np.float32(rng.uniform(0, 0.3))  # a thick section has haematoxylin everywhere
        second = varied(rng, EOSIN + rng.uniform(0, 0.45) * HAEMATOXYLIN + (0, 0, rng.uniform(0, 0.4)))
    elif kind == 1:
        first = varied(rng, PALE_BLUE + rng.uniform(0, 1) * HAEMATOXYLIN) * log_uniform(rng, (0.2, 0.8))
        second = varied(rng, np.array([0.4, 0.45, 0.5]), 0.25) * rng.uniform(0, 0.25)
    else:
        first, second = (
            rng.uniform(0.2, 1, 3) * log_uniform(rng, (0.7, 1.8)),
            rng.uniform(0, 1, 3) * rng.uniform(0, 0.7),
        )
    density = tinted(nuclear, first) + tinted(other + cytoplasm.astype(np.float32), second)
    is_cytoplasmic = kind == 1 and rng.random() < 0.3
    if is_cytoplasmic:
        density += tinted(_cytoplasmic_dab(rng, patch.labels, field), varied(rng, DAB))
    patch = Patch(from_optical_density(density), patch.labels)
    if kind == 1 and not is_cytoplasmic and rng.random() < 0.8:
        patch = browned(rng, patch, varied(rng, DAB))
    if not is_cytoplasmic and rng.random() < 0.38:  # in grey, those windows would pass for vacuoles
        grey = cv2.transform(patch.pixels, np.tile(rng.dirichlet([6, 11, 3]), (3, 1)))
        patch = Patch(grey, patch.labels)
    return patch
