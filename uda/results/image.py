"""The nuclei of an image, a slide or one plane of a stack."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.datasets.samples import Sample
from uda.errors import UserError
from uda.export.check import histogram_of, legend_of
from uda.export.pictures import Scene
from uda.export.writers import WRITERS, Subject
from uda.imaging.images import Window
from uda.imaging.rasters import Raster
from uda.imaging.stain_kind import IN_WORDS
from uda.io.reading import check_size
from uda.measure.cells import CellGrower
from uda.measure.doubts import doubts_about
from uda.measure.lens import Lens
from uda.measure.neighbours import spacing_of
from uda.measure.rows import Rows
from uda.measure.scoring import MEMBRANE
from uda.measure.signals import signal_names
from uda.measure.stage import Arrival, Measuring
from uda.measure.tally import Tally
from uda.objects.nuclei import Mosaic, Nuclei
from uda.objects.runs import Runs
from uda.results.given_labels import fill_from, fill_with
from uda.results.options import Options
from uda.results.segmentation import Segmentation
from uda.segment.instances import InstancePredictor
from uda.segment.predictor import Predictor
from uda.segment.scale import USUAL_DIAMETER, Scale


@dataclass(eq=False, repr=False)
class ImageSegmentation(Segmentation):
    predictor: Predictor
    raster: Raster
    options: Options
    name: str
    file: Path | None
    measures_signals: bool = True
    title: str = ""  # of a progress bar
    place: Mapping[str, int] = field(default_factory=dict)  # in its stack
    given: Runs | None = None  # its nuclei with their ids, if they are known

    def __post_init__(self) -> None:
        options, raster, calibration = self.options, self.raster, self.raster.calibration
        self.regions = options.regions()
        if self.regions and not self.regions.reach((0, 0, *raster.shape)):
            raise UserError("--region lies outside it. Export the region from this image.")
        if options.positive_in and calibration.light.fluorescent:
            raise UserError("it is fluorescence, and --positive-in scores DAB. Leave that out, or give --stain ihc.")
        # With no model, and for cells whoever found their nuclei, an unknown scale is that of nuclei of the usual size.
        self.scale = Scale(USUAL_DIAMETER / (options.diameter or calibration.diameter or USUAL_DIAMETER))
        self.cells, self._grower = None, None
        if reach := options.reach(raster.pixel_size):
            pixel_size, channels = raster.pixel_size or PIXEL_SIZE_AT_40X * self.scale.zoom, options.cell_channels or ()
            self._grower = CellGrower(raster, reach, pixel_size, channels, follows_dab=options.positive_in == MEMBRANE)
            self.cells, self.measures_signals = Mosaic(raster.shape), True
        if isinstance(self.predictor, InstancePredictor):
            self.scale = self.predictor.scale_of(calibration, options.diameter)
        self.mosaic = Mosaic(raster.shape, least_area=options.least_area(raster.pixel_size))
        self._classing, names = None, tuple[str, ...]()
        if classifier := options.classifier():
            classifier.check(lens := Lens(raster, options.diameter))
            self._classing, names, self.measures_signals = (classifier, lens), tuple(classifier.card.names), True
        self.tally = Tally(raster, self.mosaic, self.regions, self.scale, options.scoring, names)
        self._kept: list[Rows] | None = None

    def __len__(self) -> int:
        return self.mosaic.count

    @property
    def warnings(self) -> list[str]:
        return self.warnings_if(is_given=bool(self.options.labels))

    def warnings_if(self, is_given: bool) -> list[str]:
        is_filtered = bool(self.regions or self.options.min_area) or self.options.min_score is not None
        return doubts_about(self.tally, is_filtered, is_given)

    def describe(self) -> str:
        width, stain = self.tally.diameter, IN_WORDS[self.raster.calibration.stains.kind]
        options = self.options
        is_assumed = not (self.predictor.card.diameter or self.raster.pixel_size or options.diameter or options.labels)
        scale = "; no pixel size, so its native scale is taken to be the training target's" * is_assumed
        return f"{len(self):,} nuclei{f' about {width:.0f} px wide' if width else ''}, in {stain}{scale}"

    def labels(self, window: Window | None = None) -> np.ndarray:
        return _painted(self.mosaic, window)

    def cell_labels(self, window: Window | None = None) -> np.ndarray:
        if not self.cells:
            raise UserError("It has no cells. Ask for them, as with segment(image, cells=5).")
        return _painted(self.cells, window)

    @property
    def scene(self) -> Scene:
        return Scene(self.tally, self.cells, self._grower.signal if self._grower else None)

    def colours(self) -> np.ndarray:
        return self.scene.palette[np.concatenate([np.empty(0, int), *self.tally.kinds.values()])]

    def overlay(self) -> np.ndarray:
        return self.scene.overlay()

    @property
    def subject(self) -> Subject:
        return Subject(
            self._about, self._file_name, self.raster, self.mosaic, self._no_rows, self.scene, self._findings
        )

    def write(self, paths: Mapping[str, Path]) -> None:
        with ExitStack() as stack:
            takers = [stack.enter_context(WRITERS[kind].open(path, self.subject)) for kind, path in paths.items()]
            for rows in self._tiles():
                for take in takers:
                    take(rows)

    @cached_property
    def _no_rows(self) -> Rows:
        none, raster = Nuclei(Runs.joined([]), np.empty(0)), self.raster
        names = signal_names(raster, with_cells=bool(self.cells)) if self.measures_signals else []
        return Rows(
            tile=-1,
            nuclei=none,
            ids=np.empty(0, np.int64),
            cells=none if self.cells else None,
            signals=dict.fromkeys(names, np.empty(0)),
            spacing=spacing_of(np.empty((0, 2)), self.mosaic, raster.pixel_size),
            odds=np.empty((0, len(self.tally.class_names))) if self._classing else None,
            class_names=self.tally.class_names,
            shape=raster.shape,
            pixel_size=raster.pixel_size,
            scoring=self.options.scoring,
            regions=self.regions,
            has_scores=not self.options.labels and self.given is None,
            place=self.place,
        )

    def _arrivals(self) -> Iterator[Arrival]:
        options, predictor, zoom = self.options, self.predictor, self.scale.zoom
        if self.given is not None:
            return fill_with(self.given, self.mosaic, self.regions)
        if options.labels:
            return fill_from(options.labels, Sample(self.name, self.file, None).known_as, self.mosaic, self.regions)
        assert isinstance(predictor, InstancePredictor)
        # Tiles come row by row, so none begins more than its own height above the nuclei of an earlier one.
        height = (max(predictor.card.tile, 2 * predictor.card.tile_margin) + predictor.backend.grid) / zoom
        found = predictor.fill(self.mosaic, self.raster, zoom, self.regions, options.min_score, self.title)
        return ((nuclei, nuclei.runs.row[-1] - height) for nuclei in found)

    def _tiles(self) -> Iterator[Rows]:
        """Found and measured the first time. They are kept for later, unless the nuclei go to a journal."""
        if self._kept is not None:
            yield from map(Rows.bare, self._kept)
            return
        kept, checks_brown = [], bool(self.tally.scoring) and not self.options.positive_in
        measuring = Measuring(self.raster, self.mosaic, self._no_rows, self._grower, checks_brown, self._classing)
        for rows in measuring.rows(self._arrivals()):
            kept += [rows] if isinstance(self.mosaic.store, dict) else []
            if self.cells and rows.cells:
                self.cells.add(rows.tile, rows.cells, rows.ids)
            self.tally.add(rows := rows.bare())
            yield rows
        self._kept = kept

    def _rows(self) -> list[dict[str, Any]]:
        warning = " ".join(self.warnings)
        return [dict(self.options.parts.fields) | row | {"warning": warning} for row in self.tally.rows()]

    def _pixels(self) -> np.ndarray:
        return self.raster.planes.windows.pixels

    def _findings(self) -> dict[str, Any]:
        options = self.options
        return {
            "settings": self._settings,
            "options": options.describe(self.predictor),
            "stain": self.raster.calibration.stains.kind,
            "pixel_size": self.raster.pixel_size,
            "warning": " ".join(self.warnings),
            "traits": self.tally.traits(),
            "rows": self._rows(),
            "fields": dict(options.parts.fields),
            "totals": self.tally.totals,
            "histogram": histogram_of(self.tally),
            "legend": legend_of(self.tally),
        }


def _painted(mosaic: Mosaic, window: Window | None) -> np.ndarray:
    top, left, bottom, right = window = window or (0, 0, *mosaic.shape)
    check_size(bottom - top, right - left)
    return mosaic.labels(window)
