"""Fields as cameras and people leave them: zoomed, lit, inked, captioned and compressed. The labels come for free."""

from typing import Any, NamedTuple

import cv2
import numpy as np
import torch

from tools.survey.camera import arc, glowing, lit, saved, with_debris, with_sensor_faults
from tools.survey.fields import Field
from tools.survey.graphics import with_graphics
from uda.console import track
from uda.data.augmentation import augment
from uda.data.patches import cut, log_uniform, pick, random_window
from uda.imaging.images import resize
from uda.imaging.light import ceiling_of, white_of
from uda.imaging.stains import (
    BRIGHTFIELD,
    FLUORESCENCE,
    HE,
    HED_FROM_RGB,
    IHC,
    KINDS,
    from_optical_density,
    is_brown,
    optical_density,
)
from uda.imaging.survey import CROP, DIAMETERS, SHOWN_WHITE, STRIDE, shown
from uda.objects.masks import grow, soft
from uda.synthesis.artefacts import PIGMENT, ink_stroke
from uda.synthesis.restaining import DAB, HAEMATOXYLIN, PALE_BLUE, any_dab, tinted, varied
from uda.synthesis.textures import noise_field

LARGE_SHARE = 0.2  # of the batches, which are like overviews, where a cell may see no border; the others are crops
BATCH = 40  # crops


class View(NamedTuple):
    pixels: np.ndarray  # as the network takes them
    ground: np.ndarray  # the share of each class in each cell
    kinds: list[bool]
    size: np.ndarray  # the probability of each diameter, and of none


class Views:
    """Drawing a view takes longer than learning from it, so each comes again, flipped and turned."""

    def __init__(self, fields: list[Field], count: int) -> None:
        self.fields, rng = fields, np.random.default_rng(0)
        self.crops, self.overviews = (
            [self.draw(rng, side) for _ in track(range(round(count * share)), f"Drawing views of {side} px")]
            for side, share in ((CROP, 1 - LARGE_SHARE), (2 * CROP, LARGE_SHARE / 4))
        )

    def __call__(self, rng: np.random.Generator, progress: float) -> dict[str, Any]:
        pool, count = (self.overviews, BATCH // 4) if rng.random() < LARGE_SHARE else (self.crops, BATCH)
        parts = zip(*(_counterstained(rng, pick(rng, pool)) for _ in range(count)), strict=True)
        batch = {name: torch.from_numpy(np.array(part)) for name, part in zip(View._fields, parts, strict=True)}
        turns, is_flipped = int(rng.integers(4)), rng.random() < 0.5
        for name, axes in (("pixels", (1, 2)), ("ground", (2, 3))):
            batch[name] = (batch[name].transpose(*axes) if is_flipped else batch[name]).rot90(turns, axes).contiguous()
        return batch

    def draw(self, rng: np.random.Generator, side: int) -> View:
        field, way = pick(rng, self.fields), rng.choice(3, p=[0.42, 0.5, 0.08])
        diameter = min(log_uniform(rng, ((1, 140), (5, 55), (1, 4))[way]), 8 * field.diameter)
        if way == 2:  # of a few, the field that spans most nuclei: its glands must not pass for them at low power
            field = max((pick(rng, self.fields) for _ in range(6)), key=lambda each: len(each.labels) / each.diameter)
        tries = (self._zoomed(rng, field, diameter, side) for _ in range(3))
        # The survey goes to the busiest places, which at high power often show granules and no nucleus.
        both = max(tries, key=pick(rng, [_cover, _detail])) if diameter > side / 6 else next(tries)
        kinds = field.kinds
        pixels, nuclei = (
            _refocused(rng, both[..., :3].copy(), diameter / field.diameter),
            both[..., 3] / np.float32(255),
        )
        if diameter < 3.5 and rng.random() < 0.2:
            pixels = _with_glands(rng, pixels, diameter)
        if kinds == (HE,) and (change := rng.random()) < 0.3:
            pixels, kinds = (
                (_pigmented(rng, pixels, diameter), kinds) if change < 0.16 else (_as_ihc(rng, pixels), (IHC,))
            )
        if FLUORESCENCE not in kinds and rng.random() < 0.2:
            pixels = _faded(rng, pixels)
        if (bare := rng.random()) < 0.25:
            section = soft(
                noise_field(rng, side, (15, 90), 2)
                > (rng.uniform(-1, 1.3) if bare > 0.07 * (1 + (FLUORESCENCE in kinds)) else 9),
                0.8,
            )
            pixels, nuclei = cv2.blendLinear(pixels, np.full_like(pixels, 252), section, 1 - section), nuclei * section
        ink, nothing = np.zeros((2, side, side), bool)
        if FLUORESCENCE in kinds:
            glow, white = ~pixels[..., 0] / np.float32(255), None
            if rng.random() < 0.12 and diameter < side / 5:
                glow, ink = with_debris(rng, glow, diameter)
            stored = with_sensor_faults(rng, glowing(rng, glow, diameter * bool(nuclei.any())))
        else:
            batch, strength = (
                torch.from_numpy(pixels).permute(2, 0, 1)[None],
                rng.uniform(0.1, 0.6 if IHC in kinds else 0.8),
            )
            light = augment(batch, strength, int(rng.integers(2**63)))[0].permute(1, 2, 0).contiguous().numpy() / 255
            if rng.random() < (0.5 if bare < 0.07 else 0.1):
                stroke = ink_stroke(rng, side, (6, 150))
                light, ink = light * np.exp(-stroke), stroke.max(axis=2) > 0.3
            elif rng.random() < 0.04:
                rim = arc(rng, side, 12) * np.float32(rng.uniform(1.5, 3.5))
                light, ink = light * np.exp(-rim)[..., None], grow(rim > 0.5, 2)
            if rng.random() < 0.17:
                light, kinds = cv2.transform(light, rng.dirichlet([6, 11, 3])[None])[..., None], (BRIGHTFIELD,)
            stored, white = lit(rng, light)
        if rng.random() < 0.24:
            stored, nothing = with_graphics(rng, stored, FLUORESCENCE not in kinds)
        stored = saved(rng, stored)
        if white is None or rng.random() < 0.4:
            usable = ~(nothing | ink) if rng.random() < 0.6 and not (nothing | ink).all() else np.ones_like(ink)
            white = white_of(stored[::2, ::2][usable[::2, ::2] | (not usable[::2, ::2].any())])
            white = white * (log_uniform(rng, (0.5, 2)) if FLUORESCENCE in kinds else 1)
        if side == CROP and rng.random() < (0.3 if diameter < 5 else 0.03):  # a thumbnail, which `judge` mirrors out
            short = int(rng.integers(CROP // 4, CROP))
            stored, nuclei, ink, nothing = (
                np.pad(each[:short, :short], [(0, side - short)] * 2 + [(0, 0)] * (each.ndim - 2), "symmetric")
                for each in (stored, nuclei, ink, nothing)
            )
        classes = np.array([~(ink | nothing), ink & ~nothing, nothing], np.float32)
        ground = np.array([resize(each, side // STRIDE, side // STRIDE) for each in classes])
        has_nuclei = float((nuclei * classes[0]).sum()) > min(0.3 * diameter**2, 0.05 * side**2) + 2
        pixels = shown(stored, white, ceiling_of(stored)).encoded
        return View(pixels, ground, [kind in kinds for kind in KINDS], _size(diameter if has_nuclei else None))

    def _zoomed(self, rng: np.random.Generator, field: Field, diameter: float, side: int) -> np.ndarray:
        """A field that is too small at that zoom is pieced out, with itself or with others of its kind."""
        piece = int(np.clip(min(field.labels.shape) * diameter / field.diameter, CROP // 3, side))
        count, is_mixed, pieces = -(-side // piece), rng.random() < 0.3, []
        for _ in range(count**2):
            other = pick(rng, self.fields) if is_mixed and count > 1 else field
            other = other if other.kinds == field.kinds else field
            zoom = diameter / other.diameter
            level = int(np.clip(np.floor(rng.uniform(0, 0.7) - np.log2(zoom)), 0, len(other.pyramid) - 1))
            window = random_window(rng, other.pyramid[level].shape, piece, zoom * 2**level, 1.15)
            pieces.append(cut(other.pyramid[level], window, piece, pick(rng, [cv2.INTER_LINEAR, cv2.INTER_CUBIC])))
        return np.vstack([np.hstack(pieces[row::count]) for row in range(count)])[:side, :side]


def _cover(both: np.ndarray) -> float:
    return both[..., 3].mean()


def _detail(both: np.ndarray) -> float:
    return cv2.Laplacian(both[..., 1], cv2.CV_32F).std()


def _with_glands(rng: np.random.Generator, pixels: np.ndarray, diameter: float) -> np.ndarray:
    """At low power, dark nests and rings of epithelium lie in paler stroma."""
    form = noise_field(rng, len(pixels), (4 * diameter, 15 * diameter), 2.5)
    edge = rng.uniform(0, 0.9)
    nests, lumens = soft(form > edge, 0.6), soft(form > edge + rng.uniform(0.4, 1.5), 0.6)
    density = optical_density(pixels)
    crowded = tinted(density.mean(axis=2), HAEMATOXYLIN if np.ptp(pixels, axis=2).any() else np.full(3, 0.6))
    stroma = density * np.float32(rng.uniform(0.4, 1))
    density = stroma + crowded * (nests * np.float32(rng.uniform(0.5, 1.6)))[..., None]
    return from_optical_density(density * (1 - lumens)[..., None])


def _pigmented(rng: np.random.Generator, pixels: np.ndarray, diameter: float) -> np.ndarray:
    """Granules that may far outnumber the nuclei."""
    density, grain = optical_density(pixels), max(1.0, diameter * log_uniform(rng, (0.1, 0.5)))
    granules = soft(noise_field(rng, len(pixels), (grain, grain), 1.3) > rng.uniform(0.9, 2), rng.uniform(0.5, 1.3))
    return from_optical_density(density + tinted(granules, varied(rng, PIGMENT) * log_uniform(rng, (0.5, 1.8))))


def _as_ihc(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """With its grain untouched, so that only colour tells: what was pink is pale blue, grey or beige."""
    nuclear, other = (each.clip(0) for each in cv2.split(cv2.transform(optical_density(pixels), HED_FROM_RGB[:, :2].T)))
    blue = varied(rng, PALE_BLUE + rng.uniform(0, 1) ** 2 * HAEMATOXYLIN, 0.06)
    blue *= log_uniform(rng, (0.5, 1.3)) / np.linalg.norm(blue)
    tissue = other + 0.3 * nuclear
    tissue = np.minimum(tissue / max(tissue.mean(), 0.05), 2)
    patches = soft(noise_field(rng, len(pixels), (20, 90), 2) > rng.uniform(-1, 2), 2)
    if rng.random() < 0.3:  # a few stray cells in negative stroma
        patches = soft(noise_field(rng, len(pixels), (5, 16), 2) > rng.uniform(1.8, 3), 1) * 2
    brown = tissue * (rng.uniform(0, 0.28) ** 2 + patches * log_uniform(rng, (0.08, 0.6)))
    return from_optical_density(tinted(nuclear + tissue * rng.uniform(0, 0.6) ** 2, blue) + tinted(brown, any_dab(rng)))


def _counterstained(rng: np.random.Generator, view: View) -> View:
    """IHC with its haematoxylin anywhere from blue to violet. The most violet passes for H&E, but for its brown."""
    if view.kinds != [kind == IHC for kind in KINDS] or rng.random() < 0.35:
        return view
    density = optical_density(view.pixels[..., :3].copy()) - np.float32(np.log(255 / SHOWN_WHITE))
    red, green, blue = cv2.split(density)
    amount, is_blue = (red - blue * (DAB[0] / DAB[2])).clip(0), red > blue
    if (total := amount[is_blue].sum()) < 1:
        return view
    has_brown = np.mean(is_brown(density) & (blue > 0.4)) > 0.01
    ratio = log_uniform(rng, (0.58 if has_brown else 0.75, 1.3))  # of the red that it absorbs to the green
    shift = np.clip((red[is_blue].sum() - ratio * green[is_blue].sum()) / (total * (1 + ratio)), -0.4, 0.6)
    colours = cv2.convertScaleAbs(np.exp(tinted(amount, np.array([shift, -shift, 0])) - density), alpha=SHOWN_WHITE)
    return view._replace(pixels=np.dstack([colours, view.pixels[..., 3]]))


def _faded(rng: np.random.Generator, pixels: np.ndarray) -> np.ndarray:
    """Weakly stained, or greyed by stray light or a camera. Such H&E must not pass for IHC."""
    density = optical_density(pixels)
    grey = density.mean(axis=2, keepdims=True)
    return from_optical_density((grey + (density - grey) * rng.uniform(0.45, 1)) * rng.uniform(0.35, 1))


def _refocused(rng: np.random.Generator, pixels: np.ndarray, zoom: float) -> np.ndarray:
    """Enlarged fields are sharpened and given grain, and reduced ones blurred, lest sharpness tell the scale."""
    if rng.random() < 0.35:
        return pixels
    if zoom < 0.7 and rng.random() < 0.6:
        return cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.4, 1.1))
    blurred = cv2.GaussianBlur(pixels, (0, 0), rng.uniform(0.8, 2) * np.clip(zoom, 0.7, 2.5))
    strength = rng.uniform(0.3, 1.8)
    density = optical_density(cv2.addWeighted(pixels, 1 + strength, blurred, -strength, 0))
    grain = 1 + np.float32(rng.uniform(0, 0.12) * min(zoom, 1.5)) * noise_field(rng, len(pixels), (1.5, 4.5), 2)
    return from_optical_density(density * grain[..., None])


def _size(diameter: float | None) -> np.ndarray:
    if diameter is None:
        return np.eye(len(DIAMETERS) + 1, dtype=np.float32)[-1]
    near = np.exp(-np.square(np.log2(DIAMETERS / np.clip(diameter, DIAMETERS[0], DIAMETERS[-1])) / 0.35))
    return np.append(near / near.sum(), 0).astype(np.float32)
