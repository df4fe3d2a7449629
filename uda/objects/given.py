"""Labels that were made elsewhere, a few neighbouring objects at a time."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from uda.errors import UserError
from uda.imaging.images import Window
from uda.imaging.readers import TIFF_SUFFIXES, open_source
from uda.io.reading import MAX_IMAGE_PIXELS, reading
from uda.objects.annotations.geojson import read_geojson
from uda.objects.annotations.geometry import Outline, Role, rasterize
from uda.objects.labels import OUTLINE_SUFFIXES, read_labels, read_mask
from uda.objects.masks import as_integers, object_runs, parted, with_background
from uda.objects.nuclei import Nuclei
from uda.objects.plausibility import check_plausible_runs
from uda.objects.runs import Runs

BLOCK, TILE = 2048, 1024
WIDEST_OBJECT = 1000  # px; a value that spreads further over a slide is no id
MOST_IN_A_GROUP, USUAL_MARGIN, MOST_READINGS = 2**13, 32, 4
LARGEST_ID = 2**31 - 1


class Group(NamedTuple):
    nuclei: Nuclei
    ids: np.ndarray
    frontier: float  # no later group reaches above this row


def read_groups(path: Path, shape: tuple[int, int], image: str) -> Iterator[Group]:
    """Ids are kept where the file has them. A slide's label TIFF is read by window, twice."""
    read, ids, boxes = _by_window(path, shape) or _detections(path, shape) or _whole(path, shape, image)
    groups = _in_order(boxes, shape) or _by_place(boxes)
    frontiers = np.minimum.accumulate([np.inf, *(boxes[group, 0].min() for group in groups[::-1])])[-2::-1]
    for group, frontier in zip(groups, frontiers.tolist(), strict=True):
        (top, left), (bottom, right) = boxes[group, :2].min(axis=0).tolist(), boxes[group, 2:].max(axis=0).tolist()
        runs, own = read((top, left, bottom, right)), ids[group]
        index = np.searchsorted(own, runs.value).clip(max=len(own) - 1)
        runs = runs.with_values((index + 1) * (own[index] == runs.value))
        nuclei = Nuclei(runs, np.ones(len(own)), are_connected=False)
        yield Group(nuclei.only(nuclei.area > 0), own[nuclei.area > 0], frontier)  # an outline may lie under others


Opened = tuple[Callable[[Window], Runs], np.ndarray, np.ndarray]  # what reads a window; the sorted ids; their boxes


def _by_window(path: Path, shape: tuple[int, int]) -> Opened | None:
    if path.suffix.lower() not in TIFF_SUFFIXES:
        return None
    source = open_source(path, as_mask=True)
    if not source.streams or len(source.channels) > 1:
        return None
    _check_shape(path, source.levels[0], shape)

    def read(window: Window) -> Runs:
        with reading(path):
            return Runs.of(as_integers(source.read(0, window, [0]))).shifted(*window[:2])

    corners = [(top, left) for top in range(0, shape[0], BLOCK) for left in range(0, shape[1], BLOCK)]
    parts = (_boxes(read((y, x, min(y + BLOCK, shape[0]), min(x + BLOCK, shape[1])))) for y, x in corners)
    ids, boxes = _merged(*map(np.concatenate, zip(*parts, strict=True)))
    are_ids = (boxes[:, 2:] - boxes[:, :2]).max(initial=0) <= WIDEST_OBJECT and ids.max(initial=0) <= LARGEST_ID
    return (read, ids, boxes) if are_ids else None


def _detections(path: Path, shape: tuple[int, int]) -> Opened | None:
    """QuPath's, on a slide that is too large to draw them on at once."""
    if path.suffix.lower() != ".geojson" or shape[0] * shape[1] <= MAX_IMAGE_PIXELS:
        return None
    with reading(path):
        outlines = read_geojson(path)
        objects = [each.polygons for each in outlines if each.role is Role.OBJECT and each.polygons]
        if outlines and not objects:
            raise UserError("it holds annotations alone. On a slide, export the nuclei as detections or cells.")
        corners = (np.concatenate([rings[0] for rings in each])[:, ::-1] for each in objects)
        boxes = np.array([np.r_[np.floor(each.min(axis=0)), np.ceil(each.max(axis=0))] for each in corners])
        boxes = boxes.reshape(-1, 4).clip(0, shape * 2).astype(np.int32)
        if len(seen := np.flatnonzero((boxes[:, 2:] > boxes[:, :2]).all(axis=1))) == 0 < len(objects):
            raise UserError("every outline lies outside the image. Export them in the image's own pixels.")
        boxes = boxes[seen]

    def read(window: Window) -> Runs:
        top, left, bottom, right = window
        near = seen[(boxes[:, 0] < bottom) & (boxes[:, 1] < right) & (boxes[:, 2] > top) & (boxes[:, 3] > left)]
        moved = [Outline([[ring - (left, top) for ring in rings] for rings in objects[at]], Role.OBJECT) for at in near]
        runs = Runs.of(rasterize(moved, (bottom - top, right - left)))
        return runs.with_values(near[runs.value - 1] + 1).shifted(top, left)

    return read, seen + 1, boxes


def _whole(path: Path, shape: tuple[int, int], image: str) -> Opened:
    mask = None
    if path.is_dir() or path.suffix.lower() in OUTLINE_SUFFIXES:
        labels = read_labels(path, shape, image)
        runs = Runs.of(labels.clip(0))
    else:
        with reading(path):
            mask = read_mask(path)
            runs = parted(object_runs(with_background(as_integers(mask))))
    _check_shape(path, (labels if mask is None else mask).shape[:2], shape)
    with reading(path):
        check_plausible_runs(runs, shape)
    runs = runs if mask is None else _with_stored_ids(runs, mask)
    return runs.within, *_boxes(runs)


def _with_stored_ids(objects: Runs, mask: np.ndarray) -> Runs:
    """Colours, a colouring and a binary mask have none."""
    stored = np.atleast_3d(mask)[objects.row, objects.column]
    ids = np.zeros(objects.value.max(initial=0) + 1, np.int64)
    ids[objects.value] = stored[:, 0]
    are_ids = (ids[objects.value, None] == stored).all() and len(np.unique(ids)) == len(ids) and ids.max() <= LARGEST_ID
    return objects.with_values(ids[objects.value]) if are_ids else objects


def _check_shape(path: Path, found: tuple[int, ...], shape: tuple[int, int]) -> None:
    if found != shape:
        raise UserError(f"{path} is {found[1]}×{found[0]} px, but its image is {shape[1]}×{shape[0]}.")


def _boxes(runs: Runs) -> tuple[np.ndarray, np.ndarray]:
    row, column = runs.row, runs.column
    return _merged(runs.value.astype(np.int64), np.array([row, column, row + 1, column + runs.length], np.int32).T)


def _merged(ids: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One box round all those of each id."""
    order = np.argsort(ids, kind="stable")
    firsts, boxes = np.flatnonzero(np.diff(ids[order], prepend=0)), boxes[order]
    low, high = np.minimum.reduceat(boxes[:, :2], firsts), np.maximum.reduceat(boxes[:, 2:], firsts)
    return ids[order[firsts]], np.hstack([low, high])


def _in_order(boxes: np.ndarray, shape: tuple[int, int]) -> list[np.ndarray]:
    """Stretches of ids that each fill about a tile, so that rows come in order. None if ids in turn lie far apart."""
    groups, first, allowance = [], 0, MOST_READINGS * max(shape[0] * shape[1], TILE**2)
    while first < len(boxes):
        ahead = boxes[first : first + MOST_IN_A_GROUP].astype(np.int64)
        sides = np.maximum.accumulate(ahead[:, 2:]) - np.minimum.accumulate(ahead[:, :2])
        count = max(1, int(np.searchsorted(sides.prod(axis=1), 1.25 * TILE**2)))
        groups.append(np.arange(first, first := first + count))
        if (allowance := allowance - np.minimum(sides[count - 1] + 2 * USUAL_MARGIN, shape).prod()) < 0:
            return []
    return groups


def _by_place(boxes: np.ndarray) -> list[np.ndarray]:
    tile = (boxes[:, 0].astype(np.int64) // TILE << 32) + boxes[:, 1] // TILE
    order = np.argsort(tile, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(tile[order])) + 1) if len(order) else []
