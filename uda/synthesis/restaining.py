"""Labelled patches in other stains than their own."""

import cv2
import numpy as np

from uda.data.patches import Patch, log_uniform, pick
from uda.imaging.stains import BRIGHTFIELD, HE, HED_FROM_RGB, IHC, RGB_FROM_HED, from_optical_density, optical_density
from uda.objects.masks import soft
from uda.synthesis.textures import depth_in_objects, displaced_grid, noise_field

HAEMATOXYLIN, EOSIN, DAB = RGB_FROM_HED.astype(np.float32)
PALE_BLUE = np.array([0.75, 0.55, 0.25], np.float32)
REDDISH_DAB, BLACKISH_DAB = np.array([(0.35, 0.68, 0.64), (0.45, 0.58, 0.68)], np.float32)
# Nuclear fast red, Feulgen, orcein, Giemsa, methyl green and toluidine blue.
DYES = np.array(
    [(0.2, 0.85, 0.48), (0.09, 0.93, 0.35), (0.12, 0.75, 0.65), (0.45, 0.87, 0.15), (0.9, 0.3, 0.3), (0.8, 0.58, 0.12)]
)


def tinted(amount: np.ndarray, colour: np.ndarray) -> np.ndarray:
    """(H, W) and (3,) → (H, W, 3)."""
    return cv2.merge([amount * np.float32(part) for part in colour])


def varied(rng: np.random.Generator, colour: np.ndarray, spread: float = 0.12) -> np.ndarray:
    return colour * np.exp(rng.normal(0, spread, 3))


def browned(rng: np.random.Generator, patch: Patch, colour: np.ndarray, is_even: bool = False) -> Patch:
    """Some of the nuclei stained with DAB, from faint and grainy to nearly black."""
    assert patch.labels is not None
    labels, density = patch.labels.clip(0), optical_density(patch.pixels)
    count = labels.max() + 1
    strengths = np.exp(rng.uniform(np.log(0.6), np.log(7), count)) * (rng.random(count) < rng.uniform(0.1, 1))
    strengths[0] = 0
    grain = np.exp(rng.uniform(0.05, 0.45) * noise_field(rng, len(labels), (1.5, 5), 1))
    if is_even:
        grain **= 0.2
    elif (pattern := rng.random()) < 0.3:
        grain *= _nucleoli(rng, labels)
    elif pattern < 0.75:  # Ki-67 often lies in clumps that are nearly black, with clear gaps between them
        clumps = np.tanh(rng.uniform(0.7, 3) * noise_field(rng, len(labels), (4, 13), 1.5) + rng.uniform(0, 1))
        grain *= np.exp(rng.uniform(0.5, 1.2) * (clumps - 0.3)) * log_uniform(rng, (1, 2))
    strength = strengths[labels].astype(np.float32)
    cover, own = soft(strength > 0), cv2.transform(density, np.ones((1, 3)))
    brown = (soft(strength, rng.uniform(0.7, 1.8)) * 0.6 + cover * own * 0.5) * grain
    if rng.random() < 0.6:
        brown = ragged(rng, brown) + soft(np.minimum(brown, 4), rng.uniform(2, 4)) * np.float32(rng.uniform(0, 0.2))
    kept = cv2.merge([1 - cover * np.float32(rng.uniform(0 if is_even else 0.4, 0.95))] * 3)
    return Patch(from_optical_density(density * kept + tinted(brown, colour / colour.sum())), patch.labels)


def _nucleoli(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """A gain for the stain: blots that could pass for small nuclei, well inside paler ones."""
    inward = np.minimum(depth_in_objects(labels) / rng.uniform(3, 7), 1.3)
    blots = soft(noise_field(rng, len(labels), (6, 14), 1.3) + 3 * inward > rng.uniform(2.6, 4.2), rng.uniform(0.8, 2))
    return log_uniform(rng, (0.35, 0.9)) * (1 + blots * log_uniform(rng, (3, 10)))


def ragged(rng: np.random.Generator, amount: np.ndarray) -> np.ndarray:
    """DAB is a precipitate, and a dividing nucleus has no envelope, so a notch in the stain is no border."""
    reach = np.float32(rng.uniform(0.5, 2.4))
    x, y = displaced_grid(len(amount), lambda: reach * noise_field(rng, len(amount), (5, 11), 1))
    return cv2.remap(amount, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)


def _cytoplasmic_dab(rng: np.random.Generator, labels: np.ndarray, texture: np.ndarray) -> np.ndarray:
    """Sheets of brown cells, whose nuclei show only as paler, bluer windows."""
    sheets = soft(noise_field(rng, len(labels), (40, 90), 2) > rng.uniform(-1.5, 0), 2.5)
    windows = soft(labels > 0, rng.uniform(0.9, 1.8)) * rng.uniform(0.4, 0.9)
    depth = log_uniform(rng, (0.7, 2.2)) * np.exp(rng.uniform(0.08, 0.25) * texture.clip(-3, 3))
    return (sheets * (1 - windows) * depth).astype(np.float32)


def any_dab(rng: np.random.Generator) -> np.ndarray:
    return varied(rng, DAB + rng.uniform(0, 1) ** 2 * 1.2 * (pick(rng, [REDDISH_DAB, BLACKISH_DAB]) - DAB), 0.07)


def membrane_dab(rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
    """The amount of a stain on the cells' borders, and often through their cytoplasm."""
    if labels.max() < 1:
        return np.zeros(labels.shape, np.float32)
    seeds = (labels > 0) & (depth_in_objects(labels) > 0)  # so that nuclei which touch are cells of their own
    distance, cells = cv2.distanceTransformWithLabels((~seeds).view(np.uint8), cv2.DIST_L2, 3)
    cells = cells * (distance < rng.uniform(5, 22)) * (rng.random(cells.max() + 1) < rng.uniform(0.4, 1.3))[cells]
    width = np.ones((rng.integers(2, 5),) * 2, np.uint8)
    borders = cv2.morphologyEx(cells.astype(np.float32), cv2.MORPH_GRADIENT, width) > 0
    broken = (1 + rng.uniform(0, 0.8) * noise_field(rng, len(labels), (6, 25), 1)).clip(0)
    stain = (borders * broken + (cells > 0) * rng.uniform(0, 0.8)) * np.where(labels > 0, rng.uniform(0, 0.3), 1)
    grain = np.exp(0.3 * noise_field(rng, len(labels), (2, 10), 1))
    return soft(stain, rng.uniform(0.8, 1.8)) * grain * np.float32(log_uniform(rng, (0.3, 2.5)))


def restained(rng: np.random.Generator, patch: Patch) -> Patch:
    """As darker H&E, as IHC, or in other dyes; and sometimes in grey."""
    kind = (HE, IHC, BRIGHTFIELD)[rng.choice(3, p=[0.3, 0.58, 0.12])]
    patch = in_stain(rng, patch, kind, is_even=rng.random() < 0.25)
    # In grey, the nuclei in brown cytoplasm would pass for vacuoles.
    return in_grey(rng, patch) if kind != IHC and rng.random() < 0.38 else patch


def in_grey(rng: np.random.Generator, patch: Patch) -> Patch:
    return Patch(cv2.transform(patch.pixels, np.tile(rng.dirichlet([6, 11, 3]), (3, 1))), patch.labels)


def _evened(rng: np.random.Generator, amount: np.ndarray, labels: np.ndarray, ground: float) -> np.ndarray:
    """Each nucleus nearly at its mean, and the rest at that share of its own."""
    means = np.bincount(labels.ravel(), amount.ravel()) / np.bincount(labels.ravel()).clip(1)
    means[0] *= ground
    left = np.float32(rng.uniform(0, 0.5) ** 2)
    return left * amount + (1 - left) * soft(means[labels], rng.uniform(0.5, 1.3))


def in_stain(rng: np.random.Generator, patch: Patch, kind: str, is_even: bool = False) -> Patch:
    """`is_even` nuclei show no chromatin, as with a diffuse stain. Without them, all smooth discs pass for blood."""
    assert patch.labels is not None
    nuclear, other, texture = _amounts(rng, patch.pixels, patch.labels)
    if is_even:
        ground = max(0, rng.uniform(-0.5, 1.3))
        nuclear, other = (_evened(rng, each, patch.labels.clip(0), ground) for each in (nuclear, other))
    if kind == HE:
        first = varied(rng, HAEMATOXYLIN + rng.uniform(0, 0.4) * EOSIN) * log_uniform(rng, (0.7, 1.9))
        nuclear = nuclear + np.float32(rng.uniform(0, 0.3))  # a thick section has haematoxylin everywhere
        second = varied(rng, EOSIN + rng.uniform(0, 0.45) * HAEMATOXYLIN + (0, 0, rng.uniform(0, 0.4)))
    elif kind == IHC:
        first = varied(rng, PALE_BLUE + rng.uniform(0, 1.5) ** 2 * HAEMATOXYLIN, 0.07)
        first *= log_uniform(rng, (0.15, 1.2)) / np.linalg.norm(first)
        second = varied(rng, pick(rng, [np.array([0.4, 0.45, 0.5]), PALE_BLUE]), 0.1) * rng.uniform(0, 0.3) * first[0]
    else:
        dye = varied(rng, pick(rng, list(DYES)), 0.2) if rng.random() < 0.7 else rng.uniform(0.2, 1, 3)
        first = dye * log_uniform(rng, (0.7, 1.8))
        second = pick(rng, [dye, rng.uniform(0, 1, 3)]) * rng.uniform(0, 0.5)
    density = tinted(nuclear, first) + tinted(other, second)
    place = rng.choice(4, p=[0.64, 0.1, 0.2, 0.06]) if kind == IHC else 3  # nuclei, cytoplasm, membranes or nowhere
    if place in (1, 2):
        brown = _cytoplasmic_dab(rng, patch.labels, texture) if place == 1 else membrane_dab(rng, patch.labels)
        density += tinted(brown, any_dab(rng))
    patch = Patch(from_optical_density(density), patch.labels)
    return browned(rng, patch, any_dab(rng), is_even) if place == 0 else patch


def _amounts(rng: np.random.Generator, pixels: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """Of the nuclear stain, and of the other with more cytoplasm added; and the texture of that cytoplasm."""
    density, inside, size = optical_density(pixels), soft(labels > 0), len(labels)
    nuclear, other = cv2.split(cv2.transform(density, HED_FROM_RGB[:, :2].T))
    # Whatever their colour was, nuclei take the nuclear stain.
    nuclear, other = np.maximum(nuclear, inside * cv2.transform(density, np.full((1, 3), 0.3))), np.maximum(other, 0)
    # Dense cytoplasm and fibres, which nuclei partly displace.
    field = noise_field(rng, size, (12, 40), 2) + 0.7 * noise_field(rng, size, (3, 8), 10)
    field += 0.4 * noise_field(rng, size, (1.5, 3), 4)
    # The patch's own grain, strengthened, is more like tissue than any noise.
    grain = nuclear + other - cv2.GaussianBlur(nuclear + other, (0, 0), 4)
    field += grain / (grain.std() + 0.02) * np.float32(rng.uniform(0, 2))
    cytoplasm = (rng.uniform(0.5, 1) + rng.uniform(0.05, 0.35) * field).clip(0) * rng.uniform(0, 1)
    cytoplasm = cytoplasm * (1 - inside * np.float32(rng.uniform(0, 0.6)))
    return nuclear, other + cytoplasm.astype(np.float32), field
