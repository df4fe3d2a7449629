"""A set of polygons as a label file of each supported kind."""

import json

import numpy as np
import roifile
import scipy.io
import shapely
from helpers import save
from pycocotools import mask as rle


def text(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8-sig")
    return path


def box(left, top, right, bottom):
    return [[left, top], [right, top], [right, bottom], [left, bottom]]


def labels_of(rings, size):
    """By shapely, as the independent answer."""
    labels, (y, x) = np.zeros(size, np.int32), np.indices(size) + 0.5
    for value, ring in enumerate(rings, 1):
        labels[shapely.contains_xy(shapely.Polygon(ring), x, y)] = value
    return labels


def feature(ring, kind, **properties):
    geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
    return {"type": "Feature", "geometry": geometry, "properties": {"objectType": kind, **properties}}


def aperio_region(points, kind=0, negative=0):
    vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
    return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'


def aperio(path, regions):
    return text(path, f"<Annotations><Annotation><Regions>{''.join(regions)}</Regions></Annotation></Annotations>")


def coco(path, shapes, size, **fields):
    annotations = [{"id": i, "image_id": 7, "segmentation": each} | fields for i, each in enumerate(shapes)]
    images = [{"id": 7, "file_name": "x\\a.png", "height": float(size[0]), "width": size[1]}]
    return text(path, {"images": images, "annotations": annotations})


def encoded(mask):
    runs = rle.encode(np.asfortranarray(mask.astype(np.uint8)))
    return runs | {"counts": runs["counts"].decode()}


def roi_set(path, rings):
    rois = [roifile.ImagejRoi.frompoints(np.float32(ring), name=str(index)) for index, ring in enumerate(rings)]
    roifile.roiwrite(path, rois, mode="w")
    return path


OUTLINE_WRITERS = {
    "geojson": lambda f, rings, size: text(f / "a.geojson", [feature(ring, "annotation") for ring in rings]),
    "aperio": lambda f, rings, size: aperio(f / "a.xml", map(aperio_region, rings)),
    "coco": lambda f, rings, size: coco(
        f / "a.json", [[np.ravel(ring).tolist()] for ring in rings], size, image_id="7"
    ),
    "imagej": lambda f, rings, size: roi_set(f / "a.zip", rings),
}
COLOURS = np.random.default_rng(0).integers(1, 255, (999, 3), np.uint8)


def object_folder(folder, labels):
    for value in range(1, labels.max() + 1):
        save(folder / "a" / f"{value}.png", np.uint8(labels == value) * 255)
    return folder / "a"


MASK_WRITERS = {
    "binary": lambda f, labels: save(f / "a.png", np.uint8(labels > 0) * 255),
    "one bit": lambda f, labels: save(f / "a.png", labels > 0),
    "jpeg": lambda f, labels: save(f / "a.jpg", np.uint8(labels > 0) * 255, quality=80),
    "classes from 1": lambda f, labels: save(f / "a.tif", np.uint8(2 - (labels > 0))),
    "ids on white": lambda f, labels: save(f / "a.png", np.uint8(np.where(labels, labels, 255))),
    "gaps": lambda f, labels: save(f / "a.png", np.uint16(labels**2)),
    "huge ids": lambda f, labels: save(f / "a.tif", labels * 2**24),
    "float ids": lambda f, labels: save(f / "a.tif", labels.astype(np.float32)),
    "colours": lambda f, labels: save(f / "a.png", COLOURS[labels] * (labels > 0)[..., None]),
    "colours on a colour": lambda f, labels: save(f / "a.png", COLOURS[labels]),
    "colouring": lambda f, labels: save(f / "a.png", np.uint8((labels % 2 + 1) * (labels > 0))),
    "folder": object_folder,
    "npy": lambda f, labels: np.save(f / "a.npy", labels) or f / "a.npy",
    "mat": lambda f, labels: scipy.io.savemat(f / "a.mat", {"inst_map": labels.astype(float)}) or f / "a.mat",
    "coco rle": lambda f, labels: coco(
        f / "a.json", [encoded(labels == value) for value in range(1, labels.max() + 1)], labels.shape
    ),
    "coco rle of all": lambda f, labels: coco(f / "a.json", [encoded(labels > 0)], labels.shape),
}
