"""Writing nuclei out. Each writer streams, so a slide needs no more memory than its nuclei."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path

import cv2
import numpy as np
import tifffile

from uda.io.atomic import atomic_path
from uda.io.images import resize_labels, write_picture
from uda.io.labels import label_dtype, write_labels
from uda.io.nuclei import Nuclei, Nucleus
from uda.io.overlays import outlined
from uda.io.rasters import LARGEST_UNSTREAMED_PIXELS, Raster, Slide, thumbnail

TIFF_TILE = 512
PYRAMID_STEP = 4
OVERLAY_SIDE = 4096


def write_label_tiff(path: Path, nuclei: Nuclei, raster: Raster) -> None:
    height, width = nuclei.shape
    if not isinstance(raster, Slide) and height * width <= LARGEST_UNSTREAMED_PIXELS:
        write_labels(path, nuclei.labels())
        return
    steps = [1]
    while max(height, width) > TIFF_TILE * steps[-1]:
        steps.append(steps[-1] * PYRAMID_STEP)
    dtype = label_dtype(len(nuclei))
    size = {f"PhysicalSize{axis}": nuclei.pixel_size for axis in "XY" if nuclei.pixel_size}
    with atomic_path(path) as partial, tifffile.TiffWriter(partial, bigtiff=True, ome=True) as tiff:
        for step in steps:
            level = {"subifds": len(steps) - 1, "metadata": size} if step == 1 else {"subfiletype": 1, "metadata": None}
            tiff.write(
                (tile.astype(dtype) for tile in _label_tiles(nuclei, step)),
                shape=(-(-height // step), -(-width // step)),
                dtype=dtype,
                tile=(TIFF_TILE, TIFF_TILE),
                compression="zlib",
                compressionargs={"level": 1},
                buffersize=2**25,
                **level,
            )


def _label_tiles(nuclei: Nuclei, step: int) -> Iterator[np.ndarray]:
    side = TIFF_TILE * step
    for top in range(0, nuclei.shape[0], side):
        for left in range(0, nuclei.shape[1], side):
            yield nuclei.labels((top, left, top + side, left + side), step)


def outline_of(nucleus: Nucleus) -> np.ndarray:
    """The outer ring along pixel edges, (N, 2) as (x, y), not closed. Filling it gives the mask back, less holes."""
    doubled = nucleus.mask.view(np.uint8).repeat(2, 0).repeat(2, 1)
    contour = cv2.findContours(doubled, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0][:, 0]
    corners = (contour + 1) // 2 + (nucleus.left, nucleus.top)
    return corners[np.diff(corners, axis=0, append=corners[:1]).any(axis=1)]


def _write_json_list(path: Path, head: dict, key: str, items: Iterable[dict]) -> None:
    with atomic_path(path) as partial, partial.open("w", encoding="utf-8") as file:
        file.write(json.dumps(head)[:-1] + f', "{key}": [')
        file.writelines(
            ("," if index else "") + "\n" + json.dumps(item, separators=(",", ":")) for index, item in enumerate(items)
        )
        file.write("\n]}\n")


def write_geojson(path: Path, nuclei: Nuclei) -> None:
    """A FeatureCollection that QuPath imports as detections, in full-resolution pixels."""

    def feature(label: int, nucleus: Nucleus) -> dict:
        ring = outline_of(nucleus).tolist()
        return {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[*ring, ring[0]]]},
            "properties": {
                "objectType": "detection",
                "classification": {"name": "Nucleus", "color": [0, 230, 60]},
                "measurements": {"Label": label, "Score": round(nucleus.score, 4)},
            },
        }

    features = (feature(label, nucleus) for label, nucleus in enumerate(nuclei.items, 1))
    _write_json_list(path, {"type": "FeatureCollection"}, "features", features)


def write_coco(path: Path, nuclei: Nuclei, file_name: str) -> None:
    head = {
        "info": {"description": "Model-labelled by uda"},
        "images": [{"id": 1, "file_name": file_name, "height": nuclei.shape[0], "width": nuclei.shape[1]}],
        "categories": [{"id": 1, "name": "nucleus"}],
    }
    annotations = (
        {
            "id": label,
            "image_id": 1,
            "category_id": 1,
            "segmentation": [outline_of(nucleus).ravel().tolist()],
            "bbox": [nucleus.left, nucleus.top, nucleus.width, nucleus.height],
            "area": int(np.count_nonzero(nucleus.mask)),
            "iscrowd": 0,
            "score": round(nucleus.score, 4),
        }
        for label, nucleus in enumerate(nuclei.items, 1)
    )
    _write_json_list(path, head, "annotations", annotations)


def write_overlay(path: Path, nuclei: Nuclei, raster: Raster) -> None:
    step = -(-max(raster.shape) // OVERLAY_SIDE)
    view = thumbnail(raster, OVERLAY_SIDE)
    write_picture(path, outlined(view, resize_labels(nuclei.labels(step=step), *view.shape[:2])))
