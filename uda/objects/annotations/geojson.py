"""GeoJSON, as QuPath exports it."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from uda.errors import UserError
from uda.io.reading import read_json, reading
from uda.objects.annotations.geometry import Outline, Polygon, Role, as_ring

QUPATH_AREAS = {"tile", "tmaCore", "root"}  # objects of these kinds are never nuclei


def read_geojson(path: Path) -> list[Outline]:
    """Detections are objects, a cell stands for its nucleus, and QuPath's `Ignore*` classes are ignored."""
    features = [each for each in features_in(read_json(path)) if kind_of(each) not in QUPATH_AREAS]
    outlines = [
        Outline(polygons_of(feature.get("nucleusGeometry") or feature["geometry"]), _role(feature))
        for feature in features
    ]
    if features and not any(outline.polygons for outline in outlines):
        raise UserError("it holds only points or lines. Export outlines.")
    return outlines


def read_points(path: Path) -> np.ndarray:
    """(N, 2) as (x, y)."""
    with reading(path):
        shapes = [each["geometry"] for each in features_in(read_json(path)) if each["geometry"]]
        points = [np.atleast_2d(each["coordinates"]) for each in shapes if each["type"] in ("Point", "MultiPoint")]
        if not any(each.size for each in points):
            raise UserError("it holds no points. Put one on each nucleus with QuPath's points tool, and export them.")
        return np.concatenate([each[:, :2] for each in points if each.size]).astype(float)


def features_in(content: Any) -> Iterator[dict]:
    """QuPath can export its hierarchy, with each region's detections nested inside it."""
    if isinstance(content, list):
        for item in content:
            yield from features_in(item)
    elif not isinstance(content, dict) or "type" not in content:
        raise UserError("it is neither GeoJSON nor COCO JSON.")
    elif content["type"] == "FeatureCollection":
        yield from features_in(content["features"])
    elif content["type"] == "Feature":
        yield content
        yield from features_in(_properties(content).get("childObjects", []))
    else:
        yield {"geometry": content}


def _properties(feature: dict) -> dict:
    return feature.get("properties") or {}


def kind_of(feature: dict) -> str:
    properties = _properties(feature)
    return properties.get("objectType") or properties.get("object_type") or "annotation"  # QuPath 0.3 wrote the second


def name_of(feature: dict) -> str:
    return str(_properties(feature).get("name") or "")


def class_of(feature: dict) -> str:
    given = _properties(feature).get("classification") or ""
    return str(given.get("name") or ": ".join(given.get("names", [])) if isinstance(given, dict) else given)


def is_ignored(feature: dict) -> bool:
    return class_of(feature).lower().startswith("ignore")


def is_missing(feature: dict) -> bool:
    """Whether it is a TMA core that was marked as lost or unfit."""
    return _properties(feature).get("isMissing") is True


def _role(feature: dict) -> Role:
    if class_of(feature).lower() == "region*":  # QuPath's own class for an area to work in
        return Role.REGION
    return Role.IGNORED if is_ignored(feature) else Role.DRAWN if kind_of(feature) == "annotation" else Role.OBJECT


def polygons_of(geometry: dict | None) -> list[Polygon]:
    if geometry is not None and geometry["type"] == "GeometryCollection":
        return [polygon for part in geometry["geometries"] for polygon in polygons_of(part)]
    if geometry is None or geometry["type"] in ("Point", "MultiPoint", "LineString", "MultiLineString"):
        return []
    if geometry["type"] not in ("Polygon", "MultiPolygon"):
        raise UserError(f"it has a geometry of type {geometry['type']!r}, which GeoJSON does not know.")
    polygons = [geometry["coordinates"]] if geometry["type"] == "Polygon" else geometry["coordinates"]
    return [rings for polygon in polygons if (rings := [as_ring(ring) for ring in polygon if len(ring) >= 3])]
