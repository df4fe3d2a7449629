"""Label files of every supported kind as label images: 0 is background, objects are 1…n."""

from pathlib import Path

import numpy as np
import scipy
import tifffile

from uda.errors import UserError
from uda.io.atomic import atomic_path
from uda.io.coco import coco_images, read_coco
from uda.io.images import IMAGE_SUFFIXES, read_stored
from uda.io.listing import list_files
from uda.io.masks import objects_in, renumber
from uda.io.polygons import rasterize, read_aperio, read_geojson_objects
from uda.io.reading import check_size, reading

OUTLINE_SUFFIXES = {".xml", ".geojson", ".json"}
LABEL_SUFFIXES = IMAGE_SUFFIXES | OUTLINE_SUFFIXES | {".mat", ".npy"}


def read_labels(path: Path, size: tuple[int, int] | None = None, stem: str = "") -> np.ndarray:
    """Outline files need the image's `size`, and a COCO file of several images needs its `stem`."""
    suffix = path.suffix.lower()
    with reading(path):
        if path.is_dir():
            return renumber(_read_object_folder(path, size))
        if suffix not in OUTLINE_SUFFIXES:
            return objects_in(_read_mask(path))
        if suffix == ".json" and coco_images(path):
            return renumber(read_coco(path, stem))
        if size is None:
            raise UserError("outlines do not give the image's size. Keep the image with them, in images/.")
        return renumber(rasterize(read_aperio(path) if suffix == ".xml" else read_geojson_objects(path), size))


def read_foreground(path: Path, size: tuple[int, int] | None = None, stem: str = "") -> np.ndarray:
    """A semantic mask. Soft edges of a 0/255 mask are cut at the middle."""
    if path.suffix.lower() not in IMAGE_SUFFIXES:
        return read_labels(path, size, stem) > 0
    with reading(path):
        values = _read_mask(path)
        values = values.max(axis=2) if values.ndim == 3 else values
        if values.dtype.kind == "f" and values.max() <= 1:
            return values > 0.5
        return values > (128 if values.dtype == np.uint8 and values.max() > 245 else 0)


def _read_mask(path: Path) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix == ".npy":
        mapped = np.load(path, mmap_mode="r", allow_pickle=False).squeeze()
        check_size(mapped.shape[0], mapped.shape[1], mapped.nbytes)
        return np.array(mapped)
    if suffix == ".mat":
        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(path)}
        if "inst_map" not in shapes:
            raise UserError(f"it has no variable inst_map, only: {', '.join(shapes)}.")
        check_size(*shapes["inst_map"][:2])
        return scipy.io.loadmat(path, variable_names=["inst_map"])["inst_map"]
    pixels = read_stored(path, palette_as_ids=True).pixels
    return pixels.max(axis=2) > 128 if suffix in (".jpg", ".jpeg") else pixels


def _read_object_folder(folder: Path, size: tuple[int, int] | None) -> np.ndarray:
    labels = np.zeros(size, np.int32) if size else None
    for value, path in enumerate(list_files(folder, IMAGE_SUFFIXES), 1):
        inside = read_foreground(path)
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
    with atomic_path(path) as partial:
        tifffile.imwrite(
            partial,
            labels.astype(label_dtype(labels.max()), copy=False),
            compression="zlib",
            compressionargs={"level": 1},
            maxworkers=1,
        )
