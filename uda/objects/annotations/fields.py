"""The labelled regions of an image, each apart, so that a slide's labels are never rasterised whole."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from uda.imaging.images import Window
from uda.io.reading import check_size
from uda.objects.annotations.geometry import Outline, Role, rasterize, regions_among, scan

MARGIN = 32  # for the nuclei that cross a region's border


@dataclass(frozen=True, eq=False)
class Field:
    window: Window
    outlines: list[Outline]  # counted from the window's corner

    @property
    def shape(self) -> tuple[int, int]:
        return self.window[2] - self.window[0], self.window[3] - self.window[1]

    def drawn(self) -> np.ndarray:
        check_size(*self.shape)
        return rasterize(self.outlines, self.shape)


def fields_of(outlines: Sequence[Outline], size: tuple[int, int]) -> list[Field]:
    """One for each region that lies in the image."""
    outlines = [outline for outline in outlines if outline.polygons]
    if not outlines:
        return []
    runs = scan(outlines, size)
    is_region, fields = regions_among(outlines, runs), []
    if not is_region.any():
        return []
    bounds = np.array([outline.bounds for outline in outlines])
    for index in np.flatnonzero(is_region & (runs.totals(runs.length, len(outlines)) > 0)):
        low, high = np.maximum(bounds[index, :2] - MARGIN, 0), np.minimum(bounds[index, 2:] + MARGIN, size)
        near = np.flatnonzero(~is_region & (bounds[:, :2] < high).all(axis=1) & (bounds[:, 2:] > low).all(axis=1))
        others = (outlines[each] for each in near)
        own = [replace(outlines[index], role=Role.REGION)]
        own += [replace(each, role=Role.OBJECT) if each.role is Role.DRAWN else each for each in others]
        top, left, bottom, right = (int(edge) for edge in (*low, *np.ceil(high)))
        fields.append(Field((top, left, bottom, right), [each.shifted(-top, -left) for each in own]))
    return fields
