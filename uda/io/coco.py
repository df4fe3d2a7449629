"""Reading COCO instance annotations."""

from collections import defaultdict
from functools import lru_cache
from pathlib import Path, PureWindowsPath

import numpy as np
from pycocotools import mask as rle

from uda.errors import UserError
from uda.io.polygons import draw
from uda.io.reading import check_size, read_json, reading

CocoImages = dict[str, tuple[dict, list[dict]]]


def coco_images(path: Path) -> CocoImages:
    """Each image's record and annotations by file stem. Empty if the file is JSON of another kind."""
    with reading(path):
        return _parse(path, path.stat().st_mtime_ns)


@lru_cache(maxsize=2)  # one file holds the labels of a whole dataset
def _parse(path: Path, modified: int) -> CocoImages:
    content = read_json(path)
    if not isinstance(content, dict) or not {"images", "annotations"} <= content.keys():
        return {}
    annotations = defaultdict(list)
    for annotation in content["annotations"]:
        annotations[annotation["image_id"]].append(annotation)
    return {PureWindowsPath(image["file_name"]).stem: (image, annotations[image["id"]]) for image in content["images"]}


def read_coco(path: Path, stem: str) -> np.ndarray:
    images = coco_images(path)
    if stem not in images and len(images) > 1:
        raise UserError(f"it lists no image named {stem}.")
    image, annotations = images.get(stem) or next(iter(images.values()))
    height, width = image["height"], image["width"]
    check_size(height, width)
    labels = np.zeros((height, width), np.int32)
    for value, annotation in enumerate(annotations, 1):
        outline = annotation.get("segmentation")
        if not outline:
            raise UserError(f"annotation {annotation.get('id')} has a box only. Export segmentations.")
        if isinstance(outline, list):
            draw(labels, [np.reshape(ring, (-1, 2)).astype(float) for ring in outline], value)
            continue
        if list(outline["size"]) != [height, width]:
            raise UserError(f"the mask of annotation {annotation.get('id')} differs in size from its image.")
        encoded = rle.frPyObjects(outline, height, width) if isinstance(outline["counts"], list) else outline
        labels[rle.decode(encoded) > 0] = value
    return labels
