"""COCO instance annotations."""

import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PureWindowsPath

import numpy as np

from uda.errors import UserError
from uda.io.reading import check_size, read_json, reading
from uda.objects.annotations.geometry import Outline, Polygon, Role, as_ring


@dataclass(frozen=True)
class CocoImage:
    folders: tuple[str, ...]  # of its file name
    record: dict
    annotations: list[dict]


def coco_images(path: Path) -> dict[str, list[CocoImage]]:
    """Its images by stem. Empty if the file is JSON of another kind."""
    with reading(path):
        status = path.stat()
        return _parse(path.absolute(), status.st_mtime_ns, status.st_size)


@lru_cache(maxsize=2)  # one file holds the labels of a whole dataset
def _parse(path: Path, modified: int, size: int) -> dict[str, list[CocoImage]]:
    content = read_json(path)
    if not isinstance(content, dict) or not {"images", "annotations"} <= content.keys():
        return {}
    annotations, images = defaultdict(list), defaultdict(list)
    for annotation in content["annotations"]:
        annotations[_id(annotation["image_id"])].append(annotation)
    ids = [_id(record["id"]) for record in content["images"]]
    if len(set(ids)) < len(ids):
        raise UserError("two of its images share an id.")
    if strays := annotations.keys() - set(ids):
        raise UserError(f"it has annotations for the image id {min(strays)}, but no such image.")
    for key, record in zip(ids, content["images"], strict=True):
        name = PureWindowsPath(unicodedata.normalize("NFC", record["file_name"]))
        images[name.stem.removesuffix(".ome")].append(CocoImage(name.parts[:-1], record, annotations[key]))
    return dict(images)


def _id(value: object) -> str:
    return str(value).removesuffix(".0")


def find_image(path: Path, image: str) -> CocoImage | None:
    """`image` is a path without its suffix. Of several with its stem, the one in the most alike folders counts."""
    *folders, stem = Path(image).parts or [""]
    candidates = coco_images(path).get(stem, [])
    likeness = [_shared_tail(folders, each.folders) for each in candidates]
    if len(candidates) > 1 and likeness.count(max(likeness)) > 1:
        raise UserError(f"{path} lists several images named {stem}. Keep the images in the folders that it names.")
    return candidates[likeness.index(max(likeness))] if candidates else None


def _shared_tail(first: Sequence[str], second: Sequence[str]) -> int:
    pairs = list(zip(reversed(first), reversed(second), strict=False))
    return next((depth for depth, (one, other) in enumerate(pairs) if one != other), len(pairs))


def read_coco(path: Path, image: str) -> tuple[list[Outline], tuple[int, int]]:
    """The outlines and the size of that image, or of the only one that the file has."""
    listed = coco_images(path)
    first = next(iter(listed.values()))
    found = find_image(path, image) or (first[0] if len(listed) == len(first) == 1 else None)
    if found is None:
        raise UserError(f"it lists no image named {Path(image).name}.")
    size = (int(float(found.record["height"])), int(float(found.record["width"])))
    check_size(*size)
    return [_outline(annotation, size) for annotation in found.annotations], size


def _outline(annotation: dict, size: tuple[int, int]) -> Outline:
    shape, is_crowd = annotation.get("segmentation"), str(annotation.get("iscrowd")).lower() in ("1", "1.0", "true")
    if not shape:
        raise UserError(f"annotation {annotation.get('id')} has a box only. Export segmentations.")
    if isinstance(shape, list):
        polygons = [[as_ring(np.reshape(ring, (-1, 2)))] for ring in shape if np.size(ring) >= 6]
        return Outline(polygons, Role.IGNORED if is_crowd else Role.DRAWN)
    counts = np.array(_unpacked(shape["counts"]) if isinstance(shape["counts"], str) else shape["counts"], np.int64)
    fits = counts.min() >= 0 and counts.max() <= size[0] * size[1] == counts.sum()
    if tuple(map(float, shape["size"])) != size or not fits:
        raise UserError(f"the mask of annotation {annotation.get('id')} differs in size from its image.")
    return Outline(_columns(counts, size[0]), Role.IGNORED if is_crowd else Role.OBJECT)


def _unpacked(text: str) -> list[int]:
    """Five bits to a character, signed, and from the fourth count on as the change from two counts before."""
    counts: list[int] = []
    value = shift = 0
    for code in (byte - 48 for byte in text.encode("ascii")):
        value, shift = value | (code & 31) << shift, shift + 5
        if not code & 32 or shift > 60:
            counts.append(value - ((1 << shift) if code & 16 else 0) + (counts[-2] if len(counts) > 2 else 0))
            value = shift = 0
    return counts


def _columns(counts: np.ndarray, height: int) -> list[Polygon]:
    """Runs down the columns as rectangles: the rest of a run's first column, whole columns, and the top of its last."""
    start, stop = counts.cumsum()[: len(counts) // 2 * 2].reshape(-1, 2).T
    (first, top), (last, bottom) = np.divmod(start, height), np.divmod(stop, height)
    wraps, zero = last > first, 0 * top
    boxes = np.r_[
        np.c_[first, top, first + 1, np.where(wraps, height, bottom)],
        np.c_[first + 1, zero, last, zero + height][wraps],
        np.c_[last, zero, last + 1, bottom][wraps],
    ]
    return [list(boxes[:, [[0, 1], [2, 1], [2, 3], [0, 3]]].astype(float))] if len(boxes) else []
