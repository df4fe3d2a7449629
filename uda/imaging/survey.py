"""The survey network, which judges what cannot be measured: what lies where, the kind of stain, and the scale."""

from collections.abc import Sequence
from functools import cache, reduce
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from uda.imaging.images import resize
from uda.imaging.network import OnnxNetwork, padded
from uda.imaging.stains import KINDS
from uda.imaging.windows import Planes, window_at

FILE = Path(__file__).parents[1] / "shipped" / "survey.onnx"
CROP, STRIDE, GRID = 96, 8, 32
PLACES, HALVINGS = 8, 4
SPECK = 64  # the most places, of STRIDE² px in an overview, that one covers
LEAST_WHITE = 0.1  # of what the camera could store; no lamp is that dim, so a dark image stays dark
SHOWN_WHITE = 200  # which leaves room for what is brighter

# The network's maps are the logits of three judgements.
SPECIMEN, INK, NOTHING = range(3)  # tissue or glass; marker ink; a margin, padding, a scale bar or a caption
DIAMETERS = 2.0 ** (np.arange(15) / 2)  # px; the first and the last stand for all beyond them
GROUND, KIND = slice(0, 3), slice(3, 3 + len(KINDS))
SIZE = slice(KIND.stop, KIND.stop + len(DIAMETERS) + 1)  # the last of these means no nuclei


class Judgement(NamedTuple):
    kinds: np.ndarray  # the probability of each of KINDS
    has_nuclei: float  # likewise
    diameter: float  # px, of the median nucleus
    spread: float  # the doubt about it, as a standard deviation in octaves
    is_coarse: float  # the probability that they are 4 px wide or less


class Shown(NamedTuple):
    encoded: np.ndarray  # (H, W, 4) bytes for the network: colours under any lamp, and their pattern at any contrast
    grey: np.ndarray  # that pattern, before it is rounded


def shown(pixels: np.ndarray, white: np.ndarray, ceiling: float) -> Shown:
    """Of (H, W, 1 or 3) stored values."""
    gains = (SHOWN_WHITE / np.maximum(white, LEAST_WHITE * ceiling)).tolist()
    planes = list(zip(cv2.split(pixels), gains, strict=True))
    colours = [cv2.convertScaleAbs(plane, alpha=gain) for plane, gain in planes]
    grey = reduce(np.add, (plane * np.float32(gain) for plane, gain in planes))
    pattern = cv2.normalize(grey, None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return Shown(cv2.merge([*colours * (3 // len(colours)), pattern]), grey)


def softmax(logits: np.ndarray, axis: int = -1) -> np.ndarray:
    odds = np.exp(logits - logits.max(axis, keepdims=True))
    return odds / odds.sum(axis, keepdims=True)


@cache
def _network() -> OnnxNetwork:
    return OnnxNetwork(FILE.read_bytes())


def ground_of(overview: Shown) -> np.ndarray:
    """For each pixel, the probability that it is ink, debris or nothing, from 0 to 255."""
    maps, (height, width) = _network().run(padded(overview.encoded, GRID)[None], threads=1)[0], overview.grey.shape
    sites = cv2.convertScaleAbs(1 - softmax(maps[GROUND], axis=0)[SPECIMEN], alpha=255)
    ground = cv2.resize(sites, None, fx=STRIDE, fy=STRIDE)[:height, :width]
    return np.maximum(ground, _margins(ground, overview.grey)) if sites.max() > 127 else ground


def _margins(ground: np.ndarray, grey: np.ndarray) -> np.ndarray:
    """The middle of a wide one is out of the network's sight, so each area of one shade is judged by its rim."""
    beside = np.ones((3, 3), np.uint8)
    is_blank = cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, beside) == 0
    count, areas = cv2.connectedComponents(is_blank.view(np.uint8), connectivity=4)
    rim = is_blank & (cv2.erode(is_blank.view(np.uint8), np.ones((4 * STRIDE + 1,) * 2, np.uint8)) == 0)
    is_nothing = np.bincount(areas[rim], ground[rim] - 127.5, count) > 0
    return cv2.dilate(is_nothing[areas] * np.uint8(255), beside)


def busy_places(grey: np.ndarray, usable: np.ndarray, shape: tuple[int, int], count: int) -> list[tuple[int, int]]:
    """Up to so many places in an image of that shape, as (y, x), drawn by how much more detail they have than most."""
    detail = np.square(cv2.blur(grey, (2, 2)) - cv2.blur(grey, (STRIDE,) * 2)) * usable
    detail = resize(detail, *(max(1, side // STRIDE) for side in grey.shape))
    ranked = np.sort(detail, axis=None)[::-1]
    # A speck must not draw every crop, so it counts for no more than the busiest places beside it.
    weights = detail.clip(0, ranked[min(SPECK, len(ranked) // 20)]).ravel() - 1.5 * ranked[3 * len(ranked) // 4]
    # Each place has its own fixed luck, so the slight changes of another lamp seldom change which are drawn.
    chances = weights / np.random.default_rng(0).exponential(size=len(weights))
    lucky = np.argsort(-chances)[: count - 1]
    busiest = detail.argmax()  # one nucleus may be all that there is
    drawn = np.unravel_index(np.r_[lucky[weights[lucky] > 0], busiest], detail.shape)
    places = (np.column_stack(drawn) + 0.5) * np.divide(shape, detail.shape)
    return [(y, x) for y, x in places.astype(int).tolist()]


def judge(planes: Planes, places: Sequence[tuple[int, int]], white: np.ndarray, ceiling: float) -> Judgement:
    """From crops round those places, at full size and at each halving."""
    crops, halvings = [], []
    for halving in range(HALVINGS):
        if halving and min(planes.shape) >> halving < CROP // 2:
            break
        for crop in _crops(planes, places, 2**halving):
            crop = shown(crop, white, ceiling).encoded
            crops.append(cv2.copyMakeBorder(crop, 0, CROP - crop.shape[0], 0, CROP - crop.shape[1], cv2.BORDER_REFLECT))
            halvings.append(halving)
    logits = _network().run(np.stack(crops), threads=1).mean(axis=(2, 3))
    sizes = softmax(logits[:, SIZE])
    # What is wider than the image is uneven light, and no nucleus.
    sizes[:, :-1] *= np.outer(np.exp2(halvings), DIAMETERS) <= max(planes.shape)
    sizes[:, -1] = 1 - sizes[:, :-1].sum(axis=1).clip(max=1)
    return pooled(softmax(logits[:, KIND]), sizes, np.array(halvings))


def _crops(planes: Planes, places: Sequence[tuple[int, int]], step: int) -> list[np.ndarray]:
    """Of places that are so close that their crops would be much the same, only the first."""
    from_overview = step % planes.overview_step == 0 and planes.overview_step > 1
    unit = planes.overview_step if from_overview else 1
    shape, side = (planes.shape[0] // unit, planes.shape[1] // unit), CROP * step // unit
    crops, corners = [], list[tuple[int, int]]()
    for y, x in places:
        top, left, bottom, right = window = window_at(shape, (y // unit, x // unit), (side, side))
        if all(max(abs(top - other[0]), abs(left - other[1])) > side // 2 for other in corners):
            corners.append((top, left))
            size = ((bottom - top) * unit // step, (right - left) * unit // step)
            part = planes.overview[top:bottom, left:right] if from_overview else planes.read(window, size)
            crops.append(np.atleast_3d(resize(part, *size)))
    return crops


def pooled(kinds: np.ndarray, sizes: np.ndarray, halvings: np.ndarray) -> Judgement:
    """Crops count by how surely they show nuclei. Each halving then has its say on each diameter of the whole image."""
    presence = 1 - sizes[:, -1] + 1e-6
    candidates = np.arange(len(DIAMETERS) + 2 * halvings.max())
    evidence, weights = np.zeros(len(candidates)), 0.0
    for halving in np.unique(halvings):
        own, weight = sizes[halvings == halving, :-1].sum(axis=0) + 1e-6, presence[halvings == halving].max()
        evidence += weight * np.log(own / own.sum() + 0.003)[(candidates - 2 * halving).clip(0, len(DIAMETERS) - 1)]
        weights += weight
    # It learnt from all sizes alike, but few real images have nuclei of 4 px, and ever fewer above 32.
    belief = softmax(2 * evidence / weights - (candidates < 5) - np.maximum(candidates - 10, 0) / 2)
    near = belief * (np.abs(candidates - belief.argmax()) <= 2)
    middle = near @ candidates / near.sum()
    spread = np.sqrt(belief @ np.square(candidates - middle)) / 2
    kinds = softmax(presence @ np.log(kinds + 1e-3) / presence.sum())
    return Judgement(kinds, float(presence.max()), float(2 ** (middle / 2)), float(spread), float(belief[:5].sum()))
