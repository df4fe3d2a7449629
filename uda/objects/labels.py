"""Label files of every supported kind as label images: 0 is background, objects are 1…n, and IGNORE is unlabelled."""

from pathlib import Path

import numpy as np
import scipy
import tifffile

from uda.errors import UserError
from uda.imaging.readers import IMAGE_SUFFIXES, read_stored
from uda.io.atomic import atomic_path
from uda.io.listing import list_files
from uda.io.reading import check_size, reading
from uda.objects.annotations.aperio import read_aperio
from uda.objects.annotations.coco import coco_images, read_coco
from uda.objects.annotations.geojson import read_geojson
from uda.objects.annotations.geometry import rasterize
from uda.objects.annotations.imagej import read_imagej
from uda.objects.masks import IGNORE, as_integers, object_runs, parted, renumber, with_background
from uda.objects.runs import Runs

OUTLINE_READERS = {
    ".xml": read_aperio,
    ".geojson": read_geojson,
    ".json": read_geojson,
    ".zip": read_imagej,
    ".roi": read_imagej,
}
OUTLINE_SUFFIXES = set(OUTLINE_READERS)
LABEL_SUFFIXES = IMAGE_SUFFIXES | OUTLINE_SUFFIXES | {".mat", ".npy"}
PICKLED = (
    "it is a pickle, such as Cellpose's _seg.npy, and opening one can run code. "
    "In Cellpose, choose File > Save masks as PNG/tif, or pass --save_png."
)


def read_labels(path: Path, size: tuple[int, int] | None = None, image: str = "") -> np.ndarray:
    """Outlines need the image's `size`. A COCO file of several images needs its path without the suffix."""
    with reading(path):
        if not path.is_dir() and path.suffix.lower() not in OUTLINE_SUFFIXES:
            mask = with_background(as_integers(read_mask(path)))
            return parted(object_runs(mask)).paint(mask.shape)
        return numbered(_read_drawn(path, size, image))


def numbered(drawn: np.ndarray) -> np.ndarray:
    objects = Runs.of(drawn.clip(0))
    labels = parted(objects.with_values(renumber(objects.value))).paint(drawn.shape)
    labels[drawn == IGNORE] = IGNORE
    return labels


def read_foreground(path: Path, size: tuple[int, int] | None = None, image: str = "") -> np.ndarray:
    """A semantic mask: 1, 0 or IGNORE. Soft edges of a 0/255 mask are cut at the middle."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return read_labels(path, size, image).clip(max=1).astype(np.int8)
    with reading(path):
        values = read_mask(path)
        values = values.max(axis=2) if values.ndim == 3 else values
        is_soft = values.dtype == np.uint8 and values.max() > 245
        inside = values > (0.5 if values.dtype.kind == "f" and values.max() <= 1 else 128 if is_soft else 0)
        if inside.all() and values.min() < values.max() and not is_soft:
            raise UserError("none of its values is 0, so its background is not known. Save the background as 0.")
        return inside.view(np.int8)


def _read_drawn(path: Path, size: tuple[int, int] | None, image: str) -> np.ndarray:
    if path.is_dir() and not list_files(path, {".roi"}):
        return _read_object_folder(path, size)
    if path.suffix.lower() == ".json" and coco_images(path):
        return rasterize(*read_coco(path, image))
    outlines = (read_imagej if path.is_dir() else OUTLINE_READERS[path.suffix.lower()])(path)
    if size is None:
        raise UserError("outlines do not give the image's size. Keep the image with them, in images/.")
    check_size(*size)
    return rasterize(outlines, size)


def read_mask(path: Path) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        try:
            mapped = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
        except ValueError as error:
            raise UserError(PICKLED) if "object" in str(error) else error from error
        check_size(mapped.shape[0], mapped.shape[1], mapped.nbytes)
        return np.array(mapped)
    if suffix == ".mat":
        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
        if "inst_map" not in shapes:
            raise UserError(f"it has no variable inst_map, only: {', '.join(shapes)}.")
        check_size(*shapes["inst_map"][:2])
        return scipy.io.loadmat(path, variable_names=["inst_map"])["inst_map"]
    pixels = read_stored(path, as_mask=True).pixels
    return pixels.max(axis=2) > 128 if suffix in (".jpg", ".jpeg") else pixels


def _read_object_folder(folder: Path, size: tuple[int, int] | None) -> np.ndarray:
    labels = np.zeros(size, np.int32) if size else None
    for value, path in enumerate(list_files(folder, IMAGE_SUFFIXES), 1):
        inside = read_foreground(path) > 0
        labels = np.zeros(inside.shape, np.int32) if labels is None else labels
        if inside.shape != labels.shape:
            raise UserError(f"{path} differs in size from its image.")
        labels[inside] = value
    if labels is None:
        raise UserError("the folder holds no mask.")
    return labels


def label_dtype(largest: int) -> type[np.unsignedinteger]:
    return np.uint16 if largest < 2**16 else np.uint32


def write_labels(path: Path, labels: np.ndarray) -> None:
    stored = labels.astype(label_dtype(labels.max()), copy=False)
    with atomic_path(path) as partial:
        tifffile.imwrite(partial, stored, compression="zlib", compressionargs={"level": 1}, maxworkers=1)
