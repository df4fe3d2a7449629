"""The size, shape and stain of each nucleus."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from uda.objects.nuclei import Nuclei
from uda.objects.outlines import Outlines

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions

POSITIVE_DAB = 0.2  # QuPath's default for a nucleus's mean


@dataclass(frozen=True)
class Rows:
    """One tile's nuclei, with what the formats say of them. Each part is worked out once, if it is asked for."""

    nuclei: Nuclei
    signals: dict[str, np.ndarray]  # the mean of each stain or channel
    first_id: int
    pixel_size: float | None
    least_dab: float
    regions: "Regions | None"

    @property
    def ids(self) -> np.ndarray:
        return np.arange(len(self.nuclei)) + self.first_id

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        return shapes_of(self.nuclei, self.pixel_size) | self.signals | {"score": self.nuclei.score}

    @cached_property
    def positive(self) -> np.ndarray | None:
        return self.signals["dab"] >= self.least_dab if "dab" in self.signals else None

    @cached_property
    def members(self) -> tuple[np.ndarray, np.ndarray]:
        """Each pair of a nucleus and a region that holds its centroid."""
        return self.regions.members(*self.nuclei.centre) if self.regions else (np.empty(0, int), np.empty(0, int))

    @cached_property
    def columns(self) -> dict[str, np.ndarray]:
        """The table, but for its `image`. Where regions overlap, a nucleus's `region` is the smallest."""
        (nucleus, region), names = self.members, np.full(len(self.nuclei), "", object)
        if self.regions:
            names[nucleus] = [self.regions.names[index] for index in region.tolist()]
        positive = {} if self.positive is None else {"positive": self.positive}
        return {"id": self.ids, **self.numbers, **positive, "region": names}


def shapes_of(nuclei: Nuclei, pixel_size: float | None) -> dict[str, np.ndarray]:
    """Columns in µm are there only if the pixel size is known."""
    runs, area, (y, x), length = nuclei.runs, nuclei.area, nuclei.centre, nuclei.runs.length
    down, across = runs.row + 0.5 - y[runs.value - 1], runs.column + length / 2 - x[runs.value - 1]
    moments = (across**2 + (length**2 - 1) / 12, down**2, across * down)
    xx, yy, xy = (runs.totals(length * moment, len(nuclei)) / area for moment in moments)
    middle, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    major, minor = 4 * np.sqrt(middle + half_gap), 4 * np.sqrt(np.maximum(middle - half_gap, 0))
    perimeter = _perimeters(nuclei.outlines)
    lengths = {"x": x, "y": y, "perimeter": perimeter, "major_axis": major, "minor_axis": minor}
    columns = {"area_px": area} | {f"{name}_px": value for name, value in lengths.items()}
    if size := pixel_size:
        columns |= {"area_um2": area * size**2} | {f"{name}_um": value * size for name, value in lengths.items()}
    return columns | {
        "eccentricity": np.sqrt(1 - (minor / np.maximum(major, 1e-9)) ** 2),
        "circularity": np.minimum(4 * np.pi * area / perimeter**2, 1),
    }


def _perimeters(outlines: Outlines) -> np.ndarray:
    """From the path through the centres of the border pixels, which overstates a curve by 5% and runs inside it."""
    steps = np.abs(np.diff(outlines.corners, axis=0))
    travelled = np.r_[0, np.cumsum(steps[:, 0] + steps[:, 1])]
    along_edges = travelled[outlines.ends[1:] - 1] - travelled[outlines.ends[:-1]]
    corners = np.diff(outlines.ends) - 1
    # That path is a step shorter at each corner, and cuts across the concave ones, which are four fewer than the rest.
    return 0.948 * (along_edges - corners + np.sqrt(2) * (corners - 4) / 2) + np.pi
