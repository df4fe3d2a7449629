"""What the values of a mask mean: binary, ids or a colouring."""

import cv2
import numpy as np

from uda.errors import UserError
from uda.objects.runs import Runs

IGNORE = -1  # the ignore index of a label image: neither object nor background
SMALLEST_REGION = 4
MOST_SPECKS = 200
MANY_PIECES = 4
SMALLEST_JUDGED = 32**2  # pixels; a smaller mask is a worked example, and is taken as it is


def grow(mask: np.ndarray, radius: int) -> np.ndarray:
    offsets = np.arange(-radius, radius + 1)
    disk = (offsets[:, None] ** 2 + offsets**2 <= radius**2 + 1).astype(np.uint8)
    return cv2.dilate(mask.astype(np.uint8), disk).view(bool)


def soft(mask: np.ndarray, sigma: float = 0.9) -> np.ndarray:
    return cv2.GaussianBlur(mask.astype(np.float32), (0, 0), sigma)


def median_diameter(labels: np.ndarray) -> float:
    """Of a disc with the median object's area; 0 if there is none."""
    areas = np.bincount(labels[labels > 0])
    return float(2 * np.sqrt(np.median(areas[areas > 0]) / np.pi)) if areas.any() else 0.0


def renumber(labels: np.ndarray) -> np.ndarray:
    """Number the objects 1…n, keeping their order and keeping 0 as background."""
    if labels.max(initial=0) > 4 * labels.size:
        return np.searchsorted(np.union1d(labels, np.zeros(1, labels.dtype)), labels).astype(np.int32)
    present = np.bincount(labels.ravel().astype(np.intp, copy=False), minlength=1) > 0
    present[0] = False
    return np.cumsum(present, dtype=np.int32)[labels]


def as_integers(mask: np.ndarray) -> np.ndarray:
    """One non-negative integer a pixel, from a grey (H, W) or colour (H, W, C) mask."""
    if mask.dtype.kind == "f" and not np.array_equal(mask, np.round(mask)):
        raise UserError("a mask must hold whole numbers. Threshold a probability map first.")
    if mask.dtype.kind in "if" and mask.min(initial=0) < 0:
        raise UserError("a mask must hold no negative value. Use 0 for background.")
    if mask.ndim == 3 and (mask == mask[..., :1]).all():
        mask = mask[..., 0]
    if mask.ndim == 2:
        return mask if mask.dtype.kind in "iu" else mask.astype(np.uint8 if mask.dtype == bool else np.int64)
    if mask.ndim != 3 or mask.shape[2] != 3:
        raise UserError(f"a mask must be one plane or RGB, not of shape {mask.shape}.")
    colours = mask.astype(np.int64) @ (65536 ** np.arange(3))
    if colours.all():  # with no black, the commonest colour is the background
        values, counts = np.unique(colours, return_counts=True)
        colours[colours == values[counts.argmax()]] = 0
    return colours


def objects_in(mask: np.ndarray) -> np.ndarray:
    """The label image of a mask."""
    return object_runs(mask).paint(mask.shape[:2])


def object_runs(mask: np.ndarray) -> Runs:
    """A mask's objects, numbered 1…n. Ids are kept whole. Otherwise each region of one value is an object."""
    stored = Runs.of(as_integers(mask))
    ids = stored.with_values(renumber(stored.value))
    if ids.value.max(initial=0) <= 1:  # a corner is all that can part two touching objects here
        return ids.with_values(ids.pieces())
    regions = ids.with_values(ids.pieces(diagonal=True))
    if not _is_colouring(ids, regions):
        return ids
    if _is_soft_binary(stored, ids):
        return object_runs(as_integers(mask) > 128)
    if regions.value.max() > MOST_SPECKS and np.median(regions.totals(regions.length)) < 2:
        raise UserError(
            "most of its objects are single pixels, so it is a picture, or ids that were smoothed. "
            "Give a mask, resized only by nearest neighbour."
        )
    return regions


def _is_colouring(ids: Runs, regions: Runs) -> bool:
    """An id may be cut in pieces by objects that overlap it, but seldom lies in separate clumps."""
    value_count, region_count = int(ids.value.max()), int(regions.value.max())
    if 4 * (region_count - value_count) < value_count:
        return False
    opens = np.r_[True, ids.start[1:] != ids.stop[:-1]]
    foreground = Runs(ids.start[opens], ids.stop[np.roll(opens, -1)], np.ones(opens.sum()))
    clump = foreground.pieces(diagonal=True)[opens.cumsum() - 1]
    sizeable = regions.totals(regions.length)[regions.value - 1] >= SMALLEST_REGION
    pairs = np.unique(ids.value[sizeable].astype(np.int64) << 32 | clump[sizeable])
    scattered = np.count_nonzero(np.bincount(pairs >> 32) > 1)
    return bool(4 * scattered >= value_count or region_count >= 3 * value_count)


def _is_soft_binary(stored: Runs, ids: Runs) -> bool:
    """A 0/255 mask that has been through JPEG or a smooth resize has many values, but most are near the ends."""
    if ids.value.max() <= 8 or stored.value.max() != 255:
        return False
    return bool(2 * stored.length[stored.value > 230].sum() > stored.length[stored.value > 32].sum())


def with_background(values: np.ndarray) -> np.ndarray:
    """Pixel classifiers count from 1. In a mask with no 0, a value that forms one vast region is the background."""
    if values.size < SMALLEST_JUDGED or values.min() in (0, values.max()):
        return values
    runs = Runs.of(values)
    piece = runs.pieces()
    areas = np.bincount(piece, runs.length)
    if 4 * areas.max() < values.size:
        return values
    return np.where(values == runs.value[np.argmax(piece == areas.argmax())], 0, values)


def parted(objects: Runs) -> Runs:
    """An object in many distant pieces, as merging annotations leaves it, is one object for each piece."""
    piece = objects.pieces(diagonal=True)
    if not len(objects) or piece.max() - objects.value.max() < MANY_PIECES - 1:
        return objects
    owner = np.zeros(piece.max() + 1, np.int64)
    owner[piece] = objects.value
    pieces = np.bincount(owner, np.bincount(piece, objects.length) >= SMALLEST_REGION)[1:]
    heights, widths = objects.extents()
    scattered = (pieces >= MANY_PIECES) & (heights * widths > 3 * objects.totals(objects.length))
    return objects.with_values(renumber(np.where(scattered[objects.value - 1], len(pieces) + piece, objects.value)))
