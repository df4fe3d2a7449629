"""An input's counts and areas, by region."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from uda.appearance import BRIGHTFIELD, Appearance
from uda.appearance.extent import section_mask
from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.io.rasters import ArrayRaster, Raster, thumbnail
from uda.results.measurements import Rows

if TYPE_CHECKING:
    from uda.io.annotations.regions import Regions

COLUMNS = ["image", "region", "class", "tissue_mm2", "nuclei", "nuclei_per_mm2"]
IHC_COLUMNS = ["positive", "percent_positive"]
DENSITY_CELLS, LEAST_CELL = 96, 96  # along the longer side, and in pixels
FINEST_MASK = 1.0  # µm a pixel


class Tally:
    def __init__(self, raster: Raster, look: Appearance, regions: "Regions | None", zoom: float) -> None:
        self.raster, self.look, self.regions = raster, look, regions
        self.likely_pixel_size = raster.pixel_size or PIXEL_SIZE_AT_40X * zoom
        # Nuclei and positive nuclei: in the whole, then in each region.
        self.counts = np.zeros((2, 1 + len(regions.names) if regions else 1), int)
        self.cell = max(LEAST_CELL, -(-max(raster.shape) // DENSITY_CELLS))
        self.density = np.zeros([-(-side // self.cell) for side in raster.shape], int)
        self.totals = dict.fromkeys(["area", "score", *look.measures], 0.0)

    def add(self, rows: Rows) -> None:
        nuclei, (nucleus, region) = rows.nuclei, rows.members
        positive = np.zeros(len(nuclei), bool) if rows.positive is None else rows.positive
        self.counts[:, 0] += len(nuclei), positive.sum()
        np.add.at(self.counts[0], region + 1, 1)
        np.add.at(self.counts[1], region[positive[nucleus]] + 1, 1)
        np.add.at(self.density, tuple((each // self.cell).astype(int) for each in nuclei.centre), 1)
        values = {"area": nuclei.area, "score": nuclei.score, **nuclei.stains}
        self.totals = {name: total + float(values[name].sum()) for name, total in self.totals.items()}

    @cached_property
    def tissue(self) -> np.ndarray:
        """A reduced mask."""
        raster = self.raster
        length = max(raster.shape) * self.likely_pixel_size
        view = thumbnail(ArrayRaster(raster.overview), max(1, round(length / FINEST_MASK)))
        may_be_green = self.look.stain == BRIGHTFIELD
        return section_mask(view, length / max(view.shape[:2]), raster.fluorescent, may_be_green)

    @cached_property
    def areas(self) -> np.ndarray:
        """Of tissue, in pixels, in the order of `counts`."""
        shape = self.raster.shape
        if self.regions:
            return self.regions.areas_on(self.tissue, shape)
        return np.array([self.tissue.mean() * shape[0] * shape[1]])

    def rows(self) -> list[dict[str, Any]]:
        """The whole first, then each region. What is unknown is None."""
        names, classes = (self.regions.names, self.regions.classes) if self.regions else ([], [])
        size, rows = self.raster.pixel_size, []
        for name, kind, area, (count, positive) in zip(
            ["", *names], ["", *classes], self.areas.tolist(), self.counts.T.tolist(), strict=True
        ):
            mm2 = area * size**2 / 1e6 if size else None
            values = [name, kind, mm2, count, count / mm2 if mm2 else None]
            values += [positive, 100 * positive / count if count else None] * ("dab" in self.look.measures)
            rows.append(dict(zip(COLUMNS[1:] + IHC_COLUMNS, values, strict=False)))
        return rows

    def traits(self) -> dict[str, float]:
        """Figures that should be alike across a cohort."""
        count, stain = int(self.counts[0, 0]), next(iter(self.look.measures))
        size = self.likely_pixel_size
        if not count:
            return {}
        means = {name: total / count for name, total in self.totals.items()}
        return {
            "density": count / max(float(self.areas[0]), self.totals["area"]) / size**2,
            "nuclear area": means["area"] * size**2,
            "score": means["score"],
            stain: means[stain],
        }
