"""Outlines from Aperio XML and GeoJSON, and their pixels. A pixel's centre is at (x + 0.5, y + 0.5)."""

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml import ElementTree

from uda.errors import UserError
from uda.io.reading import read_json, reading
from uda.io.runs import Window

Shape = list[np.ndarray]  # rings of (x, y) points; the even-odd rule makes holes of inner rings
QUPATH_AREAS = {"tile", "tmaCore", "root"}  # objects of these kinds are never nuclei


def read_aperio(path: Path) -> list[Shape]:
    with reading(path):
        root = ElementTree.parse(path).getroot()
        if root.tag != "Annotations":
            raise UserError("it is not an Aperio annotation file, whose root is <Annotations>.")
        rings = [
            np.array([(float(vertex.get("X")), float(vertex.get("Y"))) for vertex in region.iter("Vertex")])
            for region in root.iter("Region")
            if region.get("NegativeROA") != "1"
        ]
    return [[ring] for ring in rings if len(ring) >= 3]


def read_geojson_objects(path: Path) -> list[Shape]:
    """The nuclei in a QuPath export: its detections, and annotations that do not enclose other objects."""
    with reading(path):
        features = [each for each in _with_children(_features(read_json(path))) if _kind(each) not in QUPATH_AREAS]
        shapes = [_rings(feature.get("nucleusGeometry") or feature["geometry"]) for feature in features]
    drawn = [(feature, shape) for feature, shape in zip(features, shapes, strict=True) if shape]
    bounds = np.array([bounds_of(shape) for _, shape in drawn]).reshape(-1, 4)
    areas = (bounds[:, 2:] - bounds[:, :2]).prod(axis=1)
    # Only an outline far larger than the rest can be a region, which keeps this check linear.
    large = 4 * np.median(areas) if drawn else 0

    def is_region(index: int) -> bool:
        if _kind(drawn[index][0]) != "annotation" or (areas[index] < large and len(drawn) > 2):
            return False
        inside = (bounds[:, :2] >= bounds[index, :2]) & (bounds[:, 2:] <= bounds[index, 2:])
        return bool((inside.all(axis=1) & (4 * areas < areas[index])).any())

    return [shape for index, (_, shape) in enumerate(drawn) if not is_region(index)]


def read_geojson_regions(path: Path) -> list[Shape]:
    with reading(path):
        shapes = [rings for feature in _features(read_json(path)) if (rings := _rings(feature["geometry"]))]
        if not shapes:
            raise UserError("it holds no polygon. Draw an area annotation and export that.")
    return shapes


def _features(content: Any) -> Iterator[dict]:
    if isinstance(content, list):
        for item in content:
            yield from _features(item)
    elif content["type"] == "FeatureCollection":
        yield from content["features"]
    else:
        yield content if content["type"] == "Feature" else {"geometry": content}


def _with_children(features: Iterable[dict]) -> Iterator[dict]:
    """QuPath can export its hierarchy, with each region's detections nested inside it."""
    for feature in features:
        yield feature
        yield from _with_children((feature.get("properties") or {}).get("childObjects", []))


def _kind(feature: dict) -> str:
    properties = feature.get("properties") or {}
    return properties.get("objectType") or properties.get("object_type") or "annotation"  # QuPath 0.3 wrote the second


def _rings(geometry: dict | None) -> Shape:
    if geometry is None or geometry["type"] not in ("Polygon", "MultiPolygon"):
        return []
    polygons = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
    return [np.array(ring, float)[:, :2] for polygon in polygons for ring in polygon if len(ring) >= 3]


def bounds_of(shape: Shape) -> Window:
    points = np.concatenate(shape)
    (left, top), (right, bottom) = np.floor(points.min(axis=0)), np.ceil(points.max(axis=0))
    return int(top), int(left), int(bottom), int(right)


def fill(shape: Shape, window: Window) -> np.ndarray:
    """Which pixels of the window have their centre inside the shape.

    OpenCV and Pillow also fill every pixel that the outline touches, which swells a nucleus by a tenth.
    """
    top, left, bottom, right = window
    starts = np.concatenate(shape) - (left + 0.5, top + 0.5)
    ends = np.concatenate([np.roll(ring, -1, axis=0) for ring in shape]) - (left + 0.5, top + 0.5)
    rows = np.arange(bottom - top)[:, None]
    row, edge = np.nonzero((starts[:, 1] <= rows) != (ends[:, 1] <= rows))
    run, rise = (ends[edge] - starts[edge]).T
    column = np.ceil(starts[edge, 0] + (row - starts[edge, 1]) * run / rise).clip(0, right - left)
    crossings = np.zeros((bottom - top, right - left + 1), np.uint8)
    np.add.at(crossings, (row, column.astype(int)), 1)
    return (crossings.cumsum(axis=1, dtype=np.uint8)[:, :-1] & 1).astype(bool)


def draw(labels: np.ndarray, shape: Shape, value: int) -> None:
    top, left, bottom, right = np.clip(bounds_of(shape), 0, labels.shape * 2).tolist()
    labels[top:bottom, left:right][fill(shape, (top, left, bottom, right))] = value


def rasterize(shapes: list[Shape], size: tuple[int, int]) -> np.ndarray:
    labels = np.zeros(size, np.int32)
    for value, shape in enumerate(shapes, 1):
        draw(labels, shape, value)
    if shapes and not labels.any():
        raise UserError("every outline lies outside the image. Export them in the image's own pixels.")
    return labels
