"""An input's counts and areas, by region."""

from collections import Counter
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.imaging.rasters import Raster
from uda.imaging.stains import IHC
from uda.imaging.tissue import section_mask
from uda.measure.rows import Rows
from uda.segment.scale import Scale

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions

COLUMNS = ["image", "region", "class", "tissue_mm2", "nuclei", "nuclei_per_mm2"]
IHC_COLUMNS = ["positive", "percent_positive"]
DENSITY_BINS, LEAST_BIN = 96, 96  # along the longer side, and in pixels


class Tally:
    def __init__(self, raster: Raster, regions: "Regions | None", scale: Scale) -> None:
        self.raster, self.regions, self.scale = raster, regions, scale
        self.likely_pixel_size = raster.pixel_size or PIXEL_SIZE_AT_40X * scale.zoom
        # Nuclei and positive nuclei: in the whole, then in each region.
        self.counts = np.zeros((2, 1 + len(regions.names) if regions else 1), int)
        self.bin = max(LEAST_BIN, -(-max(raster.shape) // DENSITY_BINS))
        self.density = np.zeros([-(-side // self.bin) for side in raster.shape], int)
        self.totals: dict[str, float] = {}
        self._areas = Counter[float]()  # how many nuclei have each

    def add(self, rows: Rows) -> None:
        nuclei, (nucleus, region) = rows.nuclei, rows.members
        positive = np.zeros(len(nuclei), bool) if rows.positive is None else rows.positive
        self.counts[:, 0] += len(nuclei), positive.sum()
        np.add.at(self.counts[0], region + 1, 1)
        np.add.at(self.counts[1], region[positive[nucleus]] + 1, 1)
        np.add.at(self.density, tuple((each // self.bin).astype(int) for each in nuclei.centre), 1)
        self._areas.update(nuclei.area.tolist())
        for name, values in {"area": nuclei.area, "score": nuclei.score, **rows.signals}.items():
            self.totals[name] = self.totals.get(name, 0.0) + float(values.sum())

    @property
    def count(self) -> int:
        return int(self.counts[0, 0])

    @property
    def diameter(self) -> float | None:
        """Of a disc with the median nucleus's area, in pixels."""
        if not self._areas:
            return None
        area = np.quantile(list(self._areas), 0.5, weights=list(self._areas.values()), method="inverted_cdf")
        return float(2 * np.sqrt(area / np.pi))

    @cached_property
    def tissue(self) -> np.ndarray:
        """A reduced mask."""
        return section_mask(self.raster, self.likely_pixel_size)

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
        size, stain, rows = self.raster.pixel_size, self.raster.calibration.stains.kind, []
        of_the_image = {"stain": stain, "diameter_px": self.diameter and round(self.diameter, 1)}
        for name, kind, area, (count, positive) in zip(
            ["", *names], ["", *classes], self.areas.tolist(), self.counts.T.tolist(), strict=True
        ):
            mm2 = area * size**2 / 1e6 if size else None
            values = [name, kind, mm2, count, count / mm2 if mm2 else None]
            values += [positive, 100 * positive / count if count else None] * (stain == IHC)
            rows.append(dict(zip(COLUMNS[1:] + IHC_COLUMNS, values, strict=False)) | of_the_image)
        return rows

    def traits(self) -> dict[str, float]:
        """Figures that should be alike across a cohort."""
        if not self.count:
            return {}
        (_, area), (_, score), (stain, amount), *_ = self.totals.items()
        return {
            "density": self.count / max(float(self.areas[0]), area) / self.likely_pixel_size**2,
            "nuclear area": area / self.count * self.likely_pixel_size**2,
            "score": score / self.count,
            stain: amount / self.count,
        }
