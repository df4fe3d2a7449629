"""All that is judged or measured about an image before its nuclei are sought. Training and prediction share it."""

import math
from dataclasses import dataclass, field, replace
from functools import reduce

import cv2
import numpy as np

from uda.errors import UserError
from uda.imaging import survey
from uda.imaging.channels import colour_order, lone_marker, named_channel, no_such_channel
from uda.imaging.images import resize, resize_labels
from uda.imaging.light import Light, ceiling_of, fluorescent_light, white_of
from uda.imaging.stain_kind import SURE, Samples, stain_kind
from uda.imaging.stains import BRIGHTFIELD, FLUORESCENCE, Stains, measure_stains
from uda.imaging.windows import Planes, Windows, window_at

CERTAIN = 0.97  # that a place is no specimen
SAMPLE_PIXELS = 128**2
LARGEST_SURVEYED = 1024  # px, of the longer side of an overview
SAMPLE_SIDE, LARGEST_SAMPLED_WHOLE = 384, 2048**2
FRINGE = np.ones((survey.STRIDE + 1,) * 2, np.uint8)  # how far round a place the survey may be off, in its sketch


@dataclass(frozen=True, kw_only=True)
class Given:
    """What a flag or a model says of an image. Each overrules what would be found."""

    modality: str = "auto"  # or fluorescence or brightfield; with USUALLY before it, it only settles doubt
    stain: str = "auto"
    channel: str | None = None
    pixel_size: float | None = None
    white: tuple[float, ...] | None = None
    stains: Stains | None = None
    is_balanced: bool = True  # if not, brightfield keeps its colours, as a photograph that is lit from the front must


AS_STORED = Given(modality=BRIGHTFIELD, is_balanced=False)


@dataclass(frozen=True, kw_only=True)
class Calibration:
    light: Light
    stains: Stains
    ceiling: float = 255.0  # the most that its camera could store
    pixel_size: float | None = None  # µm
    diameter: float | None = None  # px, of its median nucleus; None if it seems to have none
    spread: float = 0.0  # the doubt about that, in octaves
    may_be_coarse: bool = False  # whether its nuclei could instead be specks of a few pixels
    excluded: np.ndarray = field(default_factory=lambda: np.zeros((1, 1), bool))  # ink, margins and scale bars; reduced
    doubts: tuple[str, ...] = ()


def calibrate(windows: Windows, given: Given) -> tuple[Planes, Calibration]:
    """The channels that show the nuclei, and how to see them."""
    planes, modality = _first_planes(windows, given)
    ceiling, pixel_size = ceiling_of(planes.overview, windows.bits), given.pixel_size or windows.pixel_size
    if not windows.source and windows.pixels.dtype.kind == "f" and not np.isfinite(windows.pixels).any():
        raise UserError("it holds no finite value. Export it again.")
    if not given.is_balanced and modality.endswith(BRIGHTFIELD):
        ceiling = ceiling_of(planes.overview if windows.source else planes.read((0, 0, *planes.shape)), windows.bits)
        light = Light((ceiling,) * len(planes.channels))
        return planes, Calibration(light=light, stains=Stains(BRIGHTFIELD), pixel_size=pixel_size)

    step = -(-max(planes.overview.shape) // LARGEST_SURVEYED)
    sketch = np.atleast_3d(resize(planes.overview, *(-(-side // step) for side in planes.overview.shape[:2])))
    ground = survey.ground_of(shown := survey.shown(sketch, _white(sketch, ceiling), ceiling))
    usable = cv2.dilate(ground, FRINGE) < 255 * (1 - SURE)
    # A blank has no range and no colour, so all that such an image shows lies in the rest.
    usable |= len(set(cv2.minMaxLoc(shown.grey, usable.view(np.uint8))[:2])) == 1
    places = survey.busy_places(shown.grey, usable, planes.shape, survey.PLACES)
    sample, in_sample = _sample(planes, sketch, usable, places)
    white = np.array(given.white) if given.white else _white(sample, ceiling, in_sample)
    white = white if len(white) == len(planes.channels) else white.mean(keepdims=True)
    judged = survey.judge(planes, places, white, ceiling)
    has_nuclei, light = judged.has_nuclei > 2 / 3, Light(tuple(np.maximum(white, 1e-3 * ceiling).tolist()))
    samples = Samples(sketch, usable, sample, _thinned(sample, in_sample), ceiling, light)
    kind, doubts = stain_kind(judged.kinds, has_nuclei, samples, modality, given.stain)
    if kind == FLUORESCENCE:
        if len(planes.channels) > 1:
            index = _lone_marker(windows, given, sketch, usable)
            planes, sample = planes.only(index), sample[..., index, None]
        is_empty = judged.has_nuclei < SURE  # stretching an empty well in error makes nuclei of its specks
        light, stains = fluorescent_light(np.ascontiguousarray(sample[..., 0]), in_sample, is_empty), Stains(kind)
    elif given.stains:
        stains = replace(given.stains, kind=kind)
    else:
        stains = measure_stains(kind, samples.hues, len(samples.values))
    return planes, Calibration(
        light=light,
        stains=stains,
        ceiling=ceiling,
        pixel_size=pixel_size,
        diameter=judged.diameter if has_nuclei else None,
        spread=judged.spread,
        may_be_coarse=judged.is_coarse > (1 - SURE) / 2,
        excluded=_excluded(ground, light.fluorescent),
        doubts=doubts,
    )


def _excluded(ground: np.ndarray, is_fluorescent: bool) -> np.ndarray:
    """The likely areas that are certain somewhere. Dark or thick tissue can pass for ink, but seldom so well."""
    if not (is_certain := ground > 255 * CERTAIN).any():
        return is_certain
    likely = SURE if is_fluorescent else 0.5  # a black background passes for a margin, right up to its nuclei
    count, areas = cv2.connectedComponents((ground > 255 * likely).view(np.uint8))
    return (np.bincount(areas[is_certain], minlength=count) > 0)[areas]


def _first_planes(windows: Windows, given: Given) -> tuple[Planes, str]:
    """The chosen channel, or else the colours. Channels that are no colours can only be fluorescence."""
    names = windows.channels
    colours, index = colour_order(names), named_channel(names, given.channel)
    if len(names) == 1:
        return Planes(windows, [0]), given.modality
    if windows.unnamed_planes and given.channel is None:
        raise UserError(
            f"it holds {len(names)} planes and does not say what they are. If they are channels, choose the nuclear "
            f"one with --channel, from 0 to {len(names) - 1}. If they are a stack, say so with --axes ZYX or TYX."
        )
    if colours:
        takes_colour = index is None or given.modality == BRIGHTFIELD
        return Planes(windows, colours if takes_colour else [index or 0]), given.modality
    if index is not None:
        return Planes(windows, [index]), FLUORESCENCE
    if len(names) > 3:
        raise no_such_channel(names, given.channel)
    planes = Planes(windows, range(len(names)))
    return planes.only(_lone_marker(windows, given, planes.overview, slice(None))), FLUORESCENCE


def _lone_marker(windows: Windows, given: Given, overview: np.ndarray, usable: np.ndarray | slice) -> int:
    if given.channel is not None or (index := lone_marker(overview, usable)) is None:
        raise no_such_channel(windows.channels, given.channel)
    return index


def _sample(
    planes: Planes, sketch: np.ndarray, usable: np.ndarray, places: list[tuple[int, int]]
) -> tuple[np.ndarray, np.ndarray]:
    """Pixels at full resolution, and which of them are usable: all, or of a large image blocks round those places."""
    if math.prod(planes.shape) <= LARGEST_SAMPLED_WHOLE:
        return planes.read((0, 0, *planes.shape)), resize_labels(usable.view(np.uint8), *planes.shape).view(bool)
    # And round the palest, which shows the glass of a section that fills all the others.
    step, palest = np.divide(planes.shape, usable.shape), np.argmax(cv2.blur(sketch[..., 0] * usable, (9, 9)))
    y, x = np.multiply(np.unravel_index(palest, usable.shape), step).astype(int).tolist()
    windows = [window_at(planes.shape, place, (SAMPLE_SIDE,) * 2) for place in (*places, (y, x))]
    corners = ((np.reshape(window, (2, 2)) // step).astype(int).ravel() for window in windows)
    blocks = [planes.read(window) for window in windows]
    masks = [usable[top : bottom + 1, left : right + 1].view(np.uint8) for top, left, bottom, right in corners]
    return np.vstack(blocks), np.vstack([resize_labels(mask, *blocks[0].shape[:2]) for mask in masks]).view(bool)


def _thinned(pixels: np.ndarray, usable: np.ndarray | None) -> np.ndarray:
    """(N, C) of the usable pixels, each the mean of four so that noise counts for less."""
    height, width = (max(1, side // 2) for side in pixels.shape[:2])
    step = max(1, round(math.sqrt(height * width / SAMPLE_PIXELS)))
    values = np.atleast_3d(resize(pixels[: 2 * height, : 2 * width], height, width))[::step, ::step]
    kept = None if usable is None else usable[: 2 * height : 2 * step, : 2 * width : 2 * step]
    return values.reshape(-1, values.shape[2]) if kept is None or kept.all() or not kept.any() else values[kept]


def _white(pixels: np.ndarray, ceiling: float, usable: np.ndarray | None = None) -> np.ndarray:
    """Pure white is a scanner's padding, or glass that was overexposed, and then the pixels beside it come close."""
    values = _thinned(pixels, usable)
    unclipped = np.flatnonzero(reduce(np.minimum, values.T) < ceiling)
    return white_of(values.take(unclipped, axis=0) if 0 < len(unclipped) < len(values) else values)
