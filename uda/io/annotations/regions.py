"""The areas of `--region`, which may be as large as a slide and so are never rasterised."""

import threading
from pathlib import Path

import numpy as np
import shapely

from uda.errors import UserError
from uda.io.annotations.geojson import features_in, is_ignored, polygons_of
from uda.io.reading import read_json, reading
from uda.io.runs import Window


class Regions:
    """All polygons of a GeoJSON file, less those of QuPath's `Ignore*` classes."""

    def __init__(self, path: Path) -> None:
        with reading(path):
            parts = [
                (shapely.Polygon(rings[0], rings[1:]), is_ignored(feature))
                for feature in features_in(read_json(path))
                for rings in polygons_of(feature["geometry"])
            ]
            self.ignored = np.array([ignored for _, ignored in parts], bool)
            if self.ignored.all():
                raise UserError("it holds no polygon. Draw an area annotation and export that.")
        self.tree = shapely.STRtree([polygon for polygon, _ in parts])
        shapely.prepare(self.tree.geometries)
        self._lock = threading.Lock()  # a prepared polygon builds its index when first asked

    def _near(self, window: Window) -> np.ndarray:
        frame = shapely.box(window[1], window[0], window[3], window[2])
        near = self.tree.query(frame)
        return near[shapely.intersects(self.tree.geometries[near], frame)]

    def reach(self, window: Window) -> bool:
        with self._lock:
            return not self.ignored[self._near(window)].all()

    def contain(self, window: Window, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        """For points that lie in the window."""
        inside = np.zeros((2, len(x)), bool)
        with self._lock:
            for index in self._near(window):
                inside[int(self.ignored[index])] |= shapely.intersects_xy(self.tree.geometries[index], x, y)
        return inside[0] & ~inside[1]
