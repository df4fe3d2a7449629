"""An input's counts, areas and scores, by region."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.imaging.rasters import Raster
from uda.imaging.stains import IHC
from uda.imaging.tissue import section_mask
from uda.imaging.windows import window_at
from uda.measure.focus import blurred_share
from uda.measure.hot_spots import HotSpot, hot_spot
from uda.measure.rows import Rows
from uda.measure.scoring import Scoring
from uda.measure.surroundings import is_glow_outside
from uda.objects.nuclei import Mosaic
from uda.segment.scale import Scale

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions

COLUMNS = ["image", "region", "class", "tissue_mm2", "nuclei", "nuclei_per_mm2"]
BY_CLASS = ("percent_positive", "h_score", "allred")
FEWEST_BROWN, LEAST_BROWN_SHARE = 4, 0.03  # of nuclei, from which the place of their DAB is judged
JUDGED_SIDE = 768
DAB_BIN, DAB_BINS = 0.02, 75  # the last holds all that are darker
DENSITY_BINS, LEAST_BIN = 96, 96  # along the longer side, and in pixels


class Tally:
    def __init__(
        self,
        raster: Raster,
        mosaic: Mosaic,
        regions: "Regions | None",
        scale: Scale,
        scoring: Scoring,
        class_names: Sequence[str] = (),
    ) -> None:
        self.raster, self.mosaic, self.regions, self.scale = raster, mosaic, regions, scale
        self.scoring = scoring if raster.calibration.stains.kind == IHC else None
        self.likely_pixel_size = raster.pixel_size or PIXEL_SIZE_AT_40X * scale.zoom
        self.class_names = class_names
        # How many nuclei have each class and grade: in the whole, then in each region.
        self.counts = np.zeros((1 + len(regions.names) if regions else 1, len(class_names) or 1, 4), int)
        self.bin = max(LEAST_BIN, -(-max(raster.shape) // DENSITY_BINS))
        self.density = np.zeros([-(-side // self.bin) for side in raster.shape], int)
        self.totals: dict[str, tuple[float, int]] = {}  # each column's sum, and how many nuclei have it
        self.kinds: dict[int, np.ndarray] = {}  # by tile
        self.histogram, self.brown_counts = np.zeros(DAB_BINS, int), np.zeros(2, int)
        self._areas = Counter[float]()  # how many nuclei have each
        self._score = 0.0
        self._members: list[list[np.ndarray]] = [[] for _ in self.counts[1:]]  # of each region, for its hot spot

    def add(self, rows: Rows) -> None:
        nuclei, (nucleus, region), before = rows.nuclei, rows.members, self.count
        grades = np.zeros(len(nuclei), np.uint8) if rows.grades is None else rows.grades
        self.kinds[rows.tile] = rows.kinds
        np.add.at(self.counts[0], (rows.classes, grades), 1)
        np.add.at(self.counts, (region + 1, rows.classes[nucleus], grades[nucleus]), 1)
        np.add.at(self.density, tuple((self.mosaic.centres_of(rows.tile, nuclei) // self.bin).astype(int).T), 1)
        self._areas.update(nuclei.area.tolist())
        self._score += float(nuclei.score.sum())
        for name, values in rows.amounts.items():
            (total, count), known = self.totals.get(name, (0.0, 0)), values[~np.isnan(values)]
            self.totals[name] = total + float(known.sum()), count + len(known)
        if self.scoring and rows.signals:
            bins = np.minimum(np.nan_to_num(rows.signals[self.scoring.column]) // DAB_BIN, DAB_BINS - 1)
            self.histogram += np.bincount(bins.astype(int), minlength=DAB_BINS)
            self.brown_counts += rows.brown_counts
            for index in set(region.tolist()):
                self._members[index].append((before + nucleus[region == index]).astype(np.int32))

    @property
    def count(self) -> int:
        return int(self.counts[0].sum())

    @property
    def is_brown_outside(self) -> bool:
        """Whether the DAB lies mostly round the nuclei, though it is scored in them."""
        inside, outside = self.brown_counts.tolist()
        return outside > max(inside, FEWEST_BROWN, LEAST_BROWN_SHARE * self.count)

    @cached_property
    def is_glow_outside(self) -> bool:
        """Of fluorescence, judged round the most crowded place."""
        if not (self.raster.calibration.light.fluorescent and self.diameter):
            return False
        place = (np.array(np.unravel_index(self.density.argmax(), self.density.shape)) + 0.5) * self.bin
        window = window_at(self.raster.shape, place.astype(int).tolist(), (JUDGED_SIDE,) * 2)
        return is_glow_outside(self.mosaic, self.raster, window, self.diameter)

    @cached_property
    def blurred_share(self) -> float:
        return blurred_share(self.raster, self.tissue, self.regions, self.likely_pixel_size)

    def positives(self) -> tuple[np.ndarray, np.ndarray]:
        """Each nucleus's centre as (y, x), and whether it is positive."""
        centres = np.concatenate([np.empty((0, 2)), *map(self.mosaic.centres_of, self.kinds)])
        assert self.scoring
        return centres, np.concatenate([np.empty(0, np.uint8), *self.kinds.values()]) % (
            len(self.scoring.thresholds) + 1
        ) > 0

    @cached_property
    def hot_spots(self) -> list[HotSpot | None]:
        """In the order of `counts`."""
        if not self.scoring or self.is_brown_outside:
            return [None] * len(self.counts)
        centres, positive = self.positives()
        members = (np.concatenate([np.empty(0, np.int32), *parts]) for parts in self._members)
        return [hot_spot(centres, positive), *(hot_spot(centres[each], positive[each]) for each in members)]

    @property
    def diameter(self) -> float | None:
        """Of a disc with the median nucleus's area, in pixels."""
        if not self._areas:
            return None
        area = np.quantile(list(self._areas), 0.5, weights=list(self._areas.values()), method="inverted_cdf")
        return float(2 * np.sqrt(area / np.pi))

    @property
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
        for name, kind, area, counts, spot in zip(
            ["", *names], ["", *classes], self.areas.tolist(), self.counts, self.hot_spots, strict=True
        ):
            mm2, count, scores = area * size**2 / 1e6 if size else None, int(counts.sum()), {}
            if self.scoring:
                scores = self.scoring.figures(counts.sum(axis=0).tolist()) | {
                    "hotspot_percent_positive": spot and spot.percent_positive
                }
            row = dict(zip(COLUMNS[1:], [name, kind, mm2, count, count / mm2 if mm2 else None], strict=True))
            for name, own in zip(self.class_names, counts.tolist(), strict=False):
                row |= {f"nuclei_{name}": sum(own), f"per_mm2_{name}": sum(own) / mm2 if mm2 else None}
                figures = self.scoring.figures(own) if self.scoring else {}
                scores |= {f"{key}_{name}": figures[key] for key in BY_CLASS if key in figures}
            rows.append(row | (dict.fromkeys(scores) if self.is_brown_outside else scores) | of_the_image)
        return rows

    def traits(self) -> dict[str, float]:
        """Figures that should be alike across a cohort."""
        if not self.count:
            return {}
        area, stain = self.totals["area_px"][0], "haematoxylin" if "haematoxylin" in self.totals else "intensity"
        return {
            "density": self.count / max(float(self.areas[0]), area) / self.likely_pixel_size**2,
            "nuclear area": area / self.count * self.likely_pixel_size**2,
            "score": self._score / self.count,
            stain: self.totals[stain][0] / self.count,
        }
