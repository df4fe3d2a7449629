"""Things that are dark or round but are no nuclei, drawn over labelled patches."""

from collections import Counter
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from uda.data.patches import Patch, log_uniform, pick, tidy
from uda.imaging.stains import from_optical_density, optical_density
from uda.objects.masks import IGNORE, grow, soft
from uda.synthesis.graphics import caption, margin, small_print
from uda.synthesis.restaining import any_dab, membrane_dab, ragged, tinted, varied
from uda.synthesis.textures import displaced_grid, noise_field

INKS = np.array([(1.9, 0.5, 0.7), (1.9, 1.3, 0.3), (1.4, 1.4, 1.4), (0.2, 1.6, 1.2), (1.6, 0.6, 1.5)])
BLOOD, OLD_BLOOD, PIGMENT = np.array([(0.17, 1.2, 1.05), (0.42, 1.25, 0.75), (0.55, 0.9, 1.3)])

# Each takes and returns the optical density and the labels.
Layers = tuple[np.ndarray, np.ndarray]


def _band(rng: np.random.Generator, size: int, half_widths: tuple[float, float]) -> np.ndarray:
    angle, (y, x) = rng.uniform(0, np.pi), np.indices((size, size), np.float32) - size / 2
    across = x * np.cos(angle) + y * np.sin(angle) + rng.uniform(2, 9) * noise_field(rng, size, (15, 40), 1)
    return np.abs(across + rng.uniform(-0.5, 0.5) * size) < log_uniform(rng, half_widths)


def _has_eosin(density: np.ndarray) -> bool:
    """Where there is none, a red or brown disc is a nucleus that DAB or a red dye has stained."""
    red, green, blue, _ = cv2.mean(density)
    return green > max(1.35 * red, blue)  # pale eosin is orange


def _glass(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    return np.full_like(density, rng.uniform(0, 0.12)), 0 * labels


def ink_stroke(rng: np.random.Generator, size: int, half_widths: tuple[float, float] = (20, 200)) -> np.ndarray:
    """Its optical density. It lies on the cover glass, so it is out of focus."""
    blotches = (1 + rng.uniform(0.1, 0.5) * noise_field(rng, size, (7, 32), 2)).clip(0.05)
    depth = soft(_band(rng, size, half_widths), rng.uniform(1, 7)) * blotches * log_uniform(rng, (0.3, 1.6))
    return tinted(depth, varied(rng, pick(rng, list(INKS)), 0.2))


def _ink(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    if rng.random() < 0.5:
        density, labels = _glass(rng, density, labels)
    ink = ink_stroke(rng, len(labels))
    return density + ink, np.where((ink.mean(axis=2) > 0.8) & (labels > 0), IGNORE, labels)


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
        cv2.circle(specks, rng.integers(len(labels), size=2).tolist(), int(rng.integers(1, 5)), 1, cv2.FILLED)
    depth = soft(specks, rng.uniform(0.2, 1.2)) * log_uniform(rng, (1.5, 5))
    return density + tinted(depth, varied(rng, np.ones(3), 0.08)), labels * (specks == 0)


def _red_cells(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    red, green, _, _ = cv2.mean(density, (labels > 0).view(np.uint8))
    if not _has_eosin(density) or red < green * OLD_BLOOD[0]:  # nuclei as red as blood cannot be told from it
        return _darkened(rng, density, labels)
    size, usual, rim = len(labels), rng.uniform(12, 25), rng.uniform(0, 0.5)
    count = round(log_uniform(rng, (3, 2.5 * (size / usual) ** 2)))  # up to a bleed
    cells, rims = np.zeros((2, size, size), np.float32)
    middle, clear = rng.uniform(0, size, 2), rng.uniform(0.3, 1)
    for _ in range(count):
        centre, width = (middle + rng.normal(0, 15 + usual * count**0.5 / 4, 2)).tolist(), usual * rng.uniform(0.7, 1.2)
        shape = (centre, (width, width * rng.uniform(0.35, 1)), rng.uniform(0, 180))
        cv2.ellipse(cells, shape, rng.uniform(0.7, 1.3), cv2.FILLED)
        cv2.circle(cells, np.rint(centre).astype(int).tolist(), int(width / 7), rng.uniform(clear, 1), cv2.FILLED)
        cv2.ellipse(rims, shape, 0, cv2.FILLED)
        cv2.ellipse(rims, shape, 1, 2)
    x, y = displaced_grid(size, lambda: np.float32(rng.uniform(0, 1.5)) * noise_field(rng, size, (6, 10), 1))
    cells, rims = (cv2.remap(each, x, y, cv2.INTER_NEAREST) * (labels == 0) for each in (cells, rims))
    plasma = soft(soft(cells > 0, 9) > 0.15, 2) * (1 - soft(labels != 0)) * (rng.random() < 0.5)
    left = cv2.merge([1 - np.maximum(soft(cells > 0), plasma * np.float32(rng.uniform(0.6, 1)))] * 3)
    colour = varied(rng, BLOOD + rng.uniform(0, 1) * (OLD_BLOOD - BLOOD), 0.12) * log_uniform(rng, (0.45, 1.7))
    # Light is bent round a red cell's edge, which shows as a darker, bluer rim.
    return density * left + tinted(soft(cells), colour) + tinted(soft(rims), rim * OLD_BLOOD**0.5), labels


def _membranes(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    return density + tinted(membrane_dab(rng, labels), any_dab(rng)), labels


def _pigment(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """Granules of melanin or haemosiderin, which may lie over nuclei."""
    size, is_pink = len(labels), _has_eosin(density)
    grain = rng.uniform(*(3, 11) if is_pink else (2, 4))
    clumps = rng.uniform(0, 0.8) * is_pink * noise_field(rng, size, (15, 50), 2)
    granules = noise_field(rng, size, (grain, grain), 1.5) + clumps > rng.uniform(1.1, 2.1)
    for _ in range(rng.integers(6) * is_pink):  # round ones, which only their context tells from brown nuclei
        width = rng.uniform(7, 15)
        shape = (rng.uniform(0, size, 2).tolist(), (width, width * rng.uniform(0.6, 1)), rng.uniform(0, 180))
        cv2.ellipse(granules.view(np.uint8), shape, 1, cv2.FILLED)
    return density + tinted(
        soft(granules, rng.uniform(0.6, 1.3)), varied(rng, PIGMENT) * log_uniform(rng, (0.6, 1.8))
    ), labels


def _vacuoles(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """Clear holes, often with a rim."""
    holes = np.zeros(labels.shape, np.uint8)
    for _ in range(rng.integers(2, 10)):
        width = log_uniform(rng, (8, 40))
        shape = (rng.uniform(0, len(labels), 2).tolist(), (width, width * rng.uniform(0.6, 1)), rng.uniform(0, 180))
        cv2.ellipse(holes, shape, 1, cv2.FILLED)
    holes *= ~grow(labels != 0, 1)
    rim = soft(grow(holes, 2) & (holes == 0) & (labels == 0), 1.2) * rng.uniform(0, 0.5)
    return density * cv2.merge([1 + rim - soft(holes, rng.uniform(0.8, 1.8)) * rng.uniform(0.6, 1)] * 3), labels


def _foci(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """Chromocentres, nucleoli or clumps of a stain, which leave each nucleus one."""
    spots = noise_field(rng, len(labels), (2.5, 6), 1) > rng.uniform(0.7, 1.7)
    inside = labels > 0
    gain = 1 - soft(inside) * rng.uniform(0, 0.5) + soft(spots & inside, rng.uniform(0.6, 1.2)) * rng.uniform(0.5, 2.5)
    return density * cv2.merge([gain.astype(np.float32)] * 3), labels


def _few_photons(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """A confocal plane, enlarged: soft nuclei of any brightness, the haze of others, and coarse shot noise."""
    size, light = len(labels), 1 - np.exp(-density.mean(axis=2))
    gains = np.r_[0.3, np.exp(rng.uniform(-1.2, 0.2, max(labels.max(), 0)))][labels.clip(0)]
    glow = soft(soft(labels > 0, 0.5) * (0.5 + light) * gains, rng.uniform(1, 2.5))
    glow += rng.uniform(0, 0.5) * soft(np.rot90(glow), rng.uniform(7, 14)) + rng.uniform(0, 0.5) * soft(glow, 9)
    glow += np.sqrt(glow + 0.02) * noise_field(rng, size, (1.5, 4), 1) * rng.uniform(0.03, 0.28)
    shown = np.minimum(glow.clip(0) * rng.uniform(0.5, 1.2), 1) ** rng.uniform(0.5, 1)
    return tinted(-np.log1p(-0.99 * shown).astype(np.float32), np.ones(3)), labels


def _cultured(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """Fluorescent nuclei from dim to saturated, often few, on a clean background."""
    count, labels = max(labels.max(), 0), labels.clip(0)
    gains = np.r_[0, np.exp(rng.uniform(-1.7, 0.3, count)) * (rng.random(count) < rng.uniform(0.2, 1.1))][labels]
    grain = np.exp(rng.uniform(0, 0.3) * noise_field(rng, len(labels), (2, 6), 1))
    glow = soft(gains * grain * (1.4 - np.exp(-density.mean(axis=2))), rng.uniform(0.7, 1.8)) + rng.uniform(0, 0.04)
    return tinted(-np.log1p(-np.minimum(glow, 0.99)).astype(np.float32), np.ones(3)), labels * (gains > 0)


def _glare(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """A blot far wider than any nucleus, which saturates a fluorescent field."""
    density, labels = _cultured(rng, density, labels)
    cover, radius = np.zeros(labels.shape, np.float32), int(rng.integers(32, 90))
    cv2.circle(cover, rng.integers(len(labels), size=2).tolist(), radius, 1, cv2.FILLED)
    glare = soft(cover, rng.uniform(3, 12)) * np.float32(log_uniform(rng, (1.5, 8)))
    hidden = np.isin(labels, labels[glare > 0.6]) & (labels > 0)
    light = np.maximum(np.exp(-density[..., 0]) - glare, 0.01)
    return tinted(-np.log(light), np.ones(3)), np.where(hidden, IGNORE, labels) * (glare < 1)


def _darkened(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """Nuclei that are overstained or overexposed until they are even and black. They are still nuclei."""
    chosen = (rng.random(max(labels.max(), 0) + 1) < rng.uniform(0.2, 1))[labels.clip(0)] & (labels > 0)
    cover = np.minimum(soft(chosen, rng.uniform(0.7, 1.4)) ** rng.uniform(1, 3), 0.995)
    cover = ragged(rng, cover) if rng.random() < 0.4 else cover
    return density + tinted(
        -np.log1p(-cover) * np.float32(rng.uniform(0.3, 1.2)), varied(rng, np.ones(3), 0.05)
    ), labels


def _condensed(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """The small, bright nuclei of cells that divide or die, in fluorescence. In colour they would be soot."""
    if rng.random() < 0.3:
        density, labels = _glass(rng, density, labels)
    grey = density.mean(axis=2) * np.float32(rng.uniform(0.4, 1))
    for _ in range(rng.integers(2, 9)):
        width, body = log_uniform(rng, (8, 17)), np.zeros(labels.shape, np.uint8)
        shape = (rng.uniform(0, len(labels), 2).tolist(), (width, width * rng.uniform(0.65, 1)), rng.uniform(0, 180))
        if not (grow(inside := cv2.ellipse(body, shape, 1, cv2.FILLED) > 0, 1) & (labels != 0)).any():
            cover = np.minimum(soft(inside, rng.uniform(0.8, 1.8)) * np.float32(rng.uniform(0.8, 1.35)), 0.99)
            grey -= np.log1p(-cover)
            labels = np.where(inside, max(labels.max(), 0) + 1, labels)
    return tinted(grey, np.ones(3)), labels


def _painted(density: np.ndarray, cover: np.ndarray, shade: float) -> np.ndarray:
    """In fluorescence, which is inverted, white paint is black."""
    opacity = cv2.merge([cover] * 3)
    return -np.log(np.exp(-density) * (1 - opacity) + np.exp(-shade) * opacity, dtype=np.float32)


def _graphics(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    cover = caption(rng, len(labels), (10, 45)) if rng.random() < 0.7 else margin(rng, len(labels)).astype("f4")
    return _painted(density, cover, pick(rng, [0.0, 5.0, 5.0, 5.0])), labels * (cover < 0.5)


def _lettering(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """A credit or a watermark, which may be faint. Its round letters are as wide as nuclei."""
    cover = small_print(rng, len(labels), (16, 70)) * np.float32(min(1, rng.uniform(0.3, 1.3)))
    return _painted(density, cover, pick(rng, [0.0, 5.0, 5.0, 5.0, 5.0])), labels


def _noise(rng: np.random.Generator, density: np.ndarray, labels: np.ndarray) -> Layers:
    """What smoothing leaves of a camera's noise."""
    if rng.random() < 0.5:
        density, labels = _glass(rng, density, labels)
    blotches = noise_field(rng, len(labels), (2, 9), 1) * rng.uniform(0.01, 0.06) + rng.uniform(0, 0.25)
    return density + tinted(blotches.clip(0), np.ones(3)), labels


# How often each is drawn, against the others.
WEIGHTS = {_pigment: 6, _red_cells: 6, _cultured: 5, _condensed: 4, _few_photons: 4, _fold: 4, _noise: 4, _lettering: 3}
WEIGHTS |= dict.fromkeys((_darkened, _dust, _foci, _glare, _graphics, _ink, _vacuoles), 2) | {_membranes: 1}
ARTEFACTS = tuple(Counter(WEIGHTS).elements())
# Those that a specimen itself may have, and that hide no nucleus.
IN_TISSUE = [_red_cells, _pigment, _pigment, _vacuoles, _foci]


def with_artefact(rng: np.random.Generator, patch: Patch, kinds: Sequence[Callable] = ARTEFACTS) -> Patch:
    assert patch.labels is not None
    density, labels = pick(rng, kinds)(rng, optical_density(patch.pixels), patch.labels)
    return Patch(from_optical_density(density), tidy(labels))
