"""A row for each nucleus."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from uda.measure.scoring import Scoring
from uda.measure.shapes import on_edge, shapes_of
from uda.objects.nuclei import Nuclei

if TYPE_CHECKING:
    from uda.objects.annotations.regions import Regions


@dataclass(frozen=True, kw_only=True)
class Rows:
    """One tile's nuclei, with what the formats say of them. Each part is worked out once, if it is asked for."""

    tile: int
    nuclei: Nuclei
    ids: np.ndarray
    cells: Nuclei | None
    signals: dict[str, np.ndarray]  # the mean of each stain or channel, in each compartment
    spacing: dict[str, np.ndarray]
    brown_counts: tuple[int, int] = (0, 0)  # how many nuclei have DAB chiefly in them, and chiefly round them
    odds: np.ndarray | None = None  # the probability of each class, (N, classes)
    # The rest are the image's.
    class_names: Sequence[str] = ()
    place: Mapping[str, int] = field(default_factory=dict)  # its `frame` and `z`, if it is of a stack
    shape: tuple[int, int]
    pixel_size: float | None
    scoring: Scoring
    regions: "Regions | None"
    has_scores: bool  # given labels have none

    def bare(self) -> "Rows":
        """A copy, so that every outline that is traced and every column that is worked out is not kept."""
        return replace(self, nuclei=replace(self.nuclei), cells=self.cells and replace(self.cells))

    @cached_property
    def amounts(self) -> dict[str, np.ndarray]:
        """Areas and signals, whose means describe an image."""
        areas = {"area": self.nuclei} | ({} if self.cells is None else {"cell_area": self.cells})
        units = {"px": 1.0} | ({"um2": self.pixel_size**2} if self.pixel_size else {})
        amounts = {f"{name}_{unit}": each.area * size for name, each in areas.items() for unit, size in units.items()}
        for name, values in self.signals.items():
            amounts |= {name: values} | ({"total_intensity": values * self.nuclei.area} if name == "intensity" else {})
        return amounts

    @cached_property
    def numbers(self) -> dict[str, np.ndarray]:
        score = {"score": self.nuclei.score} if self.has_scores else {}
        sureness = {} if self.odds is None else {"class_probability": self.odds.max(axis=1)}
        return shapes_of(self.nuclei, self.pixel_size) | self.amounts | self.spacing | score | sureness

    @cached_property
    def grades(self) -> np.ndarray | None:
        """Of IHC. With one threshold they are 0 and 1."""
        return self.scoring.grades(self.signals[self.scoring.column]) if "dab" in self.signals else None

    @cached_property
    def classes(self) -> np.ndarray:
        return np.zeros(len(self.ids), np.uint8) if self.odds is None else self.odds.argmax(axis=1).astype(np.uint8)

    @cached_property
    def kinds(self) -> np.ndarray:
        """Its class and its grade as one index."""
        return (
            self.classes
            if self.grades is None
            else self.classes * np.uint8(len(self.scoring.thresholds) + 1) + self.grades
        )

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
        place = {name: np.full(len(self.ids), index) for name, index in self.place.items()}
        columns = {"id": self.ids, **place, **self.numbers, "on_edge": on_edge(self.nuclei, self.shape)}
        if self.grades is not None:
            columns |= {"positive": self.grades > 0} | ({"grade": self.grades} if self.scoring.is_graded else {})
        if self.class_names:
            columns["class"] = np.array(self.class_names, object)[self.classes]
        return columns | {"region": names}
