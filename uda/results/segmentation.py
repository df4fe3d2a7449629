"""An image's nuclei, in every form that users take them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uda.classes.lens import Lens
from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.datasets.pairing import as_text
from uda.datasets.samples import Sample
from uda.errors import UserError
from uda.export.check import histogram_of, legend_of
from uda.export.colours import kinds_for
from uda.export.pictures import overlay_of
from uda.export.writers import FORMATS, WRITERS, Subject
from uda.imaging.calibration import IN_WORDS
from uda.imaging.images import Window
from uda.imaging.rasters import Raster
from uda.io.reading import check_size
from uda.measure.cells import CellGrower
from uda.measure.doubts import doubts_about
from uda.measure.neighbours import spacing_of
from uda.measure.rows import Rows
from uda.measure.scoring import MEMBRANE
from uda.measure.signals import signal_names
from uda.measure.stage import Arrival, Measuring
from uda.measure.tally import Tally
from uda.objects.nuclei import Mosaic, Nuclei
from uda.objects.runs import Runs
from uda.provenance.digests import fingerprint, input_digest
from uda.results.cohort import warn_of_mixture
from uda.results.folder import OutputFolder, confined, format_list
from uda.results.given_labels import fill_from
from uda.results.options import Options
from uda.results.unfinished import update_unfinished
from uda.segment.instances import InstancePredictor
from uda.segment.predictor import Predictor
from uda.segment.scale import USUAL_DIAMETER, Scale

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, repr=False)
class Segmentation:
    """What `segment` returns. The nuclei are found when they are first written, so that both go on at once."""

    predictor: Predictor  # of nuclei, unless the options give labels
    raster: Raster
    options: Options
    name: str
    file: Path | None
    measures_signals: bool = True
    title: str = ""  # of a progress bar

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

    def __repr__(self) -> str:
        return f"<Segmentation of {self.name}: {len(self):,} nuclei>"

    @property
    def warnings(self) -> list[str]:
        """Where the result is in doubt, each with the option that settles it. Empty where all is well."""
        is_filtered = bool(self.regions or self.options.min_area) or self.options.min_score is not None
        return doubts_about(self.tally, is_filtered, is_given=bool(self.options.labels))

    def describe(self) -> str:
        width, stain = self.tally.diameter, IN_WORDS[self.raster.calibration.stains.kind]
        options = self.options
        is_assumed = not (self.predictor.card.diameter or self.raster.pixel_size or options.diameter or options.labels)
        scale = "; no pixel size, so its native scale is taken to be the training target's" * is_assumed
        return f"{len(self):,} nuclei{f' about {width:.0f} px wide' if width else ''}, in {stain}{scale}"

    def labels(self, window: Window | None = None) -> np.ndarray:
        """The label image, with the table's ids. Of a slide, give a `window`: (top, left, bottom, right)."""
        return _painted(self.mosaic, window)

    def cell_labels(self, window: Window | None = None) -> np.ndarray:
        """The same of the cells, which have their nuclei's ids."""
        if not self.cells:
            raise UserError("It has no cells. Ask for them, as with segment(image, cells=5).")
        return _painted(self.cells, window)

    def colours(self) -> np.ndarray:
        """The 8-bit RGB of each row of the table, as overlays show it: by its class or grade."""
        palette = np.array([kind.colour for kind in kinds_for(self.tally.scoring, self.tally.class_names)], np.uint8)
        return palette[np.concatenate([np.empty(0, int), *self.tally.kinds.values()])]

    def table(self) -> "pd.DataFrame":
        """A row for each nucleus, with the columns of the `csv` format."""
        import pandas as pd

        parts = [rows.columns for rows in (self._no_rows, *self._tiles())]
        return pd.DataFrame(self._about | {name: np.concatenate([part[name] for part in parts]) for name in parts[0]})

    def summary(self) -> "pd.DataFrame":
        """A row for the whole image and one for each region, with the columns of `summary.csv`."""
        import pandas as pd

        options = self.options.describe(self.predictor)
        known = [{key: np.nan if value is None else value for key, value in row.items()} for row in self._rows()]
        return pd.DataFrame([{"image": self._file_name, **row, "options": options} for row in known])

    def overlay(self) -> np.ndarray:
        """The outlines on the image, as 8-bit RGB, reduced to at most 4,096 px a side."""
        return overlay_of(self.tally, self.cells)

    def save(self, folder: str | Path, formats: str | Sequence[str] = "labels", overwrite: bool = False) -> None:
        """Write the files that `uda predict` would.

        Args:
            folder: Where to write. Its `summary.csv` gathers every image that is saved there. If another process
                or thread is writing it, this one waits.
            formats: Any of labels, geojson, csv, parquet, h5ad, summary, coco and overlay.
            overwrite: Also replace files that were edited, or were made from another image of this name.
        """
        output = OutputFolder(Path(folder), format_list(formats), self.options.settings_key(self.predictor), overwrite)
        output.check_formats(FORMATS, "instance")
        if not self.file:
            source = hashlib.sha256(np.ascontiguousarray(self.raster.planes.windows.pixels).data).hexdigest()
        else:
            source = input_digest(self.file, self.options.parts.channel_files)
        inputs = [path.resolve() for path in (self.file, self.options.region) if path]
        name = confined(self.name)
        with output.writing(FORMATS, announce=False) as output, output.working_on(name):
            record = output.record(name, self._file_name, source, self.options, inputs)
            if kinds := record.to_make(output.kinds(self.options)):
                with record.replacing(kinds) as paths:
                    self.write(paths)
                    record.warnings = self.warnings
            if output.has_anndata:
                output.anndata.write()
            if output.has_table:
                unfinished = update_unfinished(output.path, {}, [self.file] if self.file else [])
                warn_of_mixture(output.cohort.write(unfinished))

    def write(self, paths: Mapping[str, Path]) -> None:
        """Each format to its path."""
        subject = Subject(
            self._about,
            self._file_name,
            self.raster,
            self.mosaic,
            self.cells,
            self._no_rows,
            self.tally,
            self._findings,
        )
        with ExitStack() as stack:
            takers = [stack.enter_context(WRITERS[kind].open(path, subject)) for kind, path in paths.items()]
            for rows in self._tiles():
                for take in takers:
                    take(rows)

    @property
    def _about(self) -> dict[str, str]:
        return {"image": Path(confined(self.name)).name, **dict(self.options.parts.fields)}

    @property
    def _file_name(self) -> str:
        is_one_file = not self.options.parts.channel_files
        return as_text(self.file.name) if self.file and is_one_file else confined(self.name)

    @cached_property
    def _no_rows(self) -> Rows:
        """For the names and types of the columns."""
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
            has_scores=not self.options.labels,
        )

    def _arrivals(self) -> Iterator[Arrival]:
        options, predictor, zoom = self.options, self.predictor, self.scale.zoom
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
            yield from map(_bare, self._kept)
            return
        kept, checks_brown = [], bool(self.tally.scoring) and not self.options.positive_in
        measuring = Measuring(self.raster, self.mosaic, self._no_rows, self._grower, checks_brown, self._classing)
        for rows in measuring.rows(self._arrivals()):
            kept += [rows] if isinstance(self.mosaic.store, dict) else []
            if self.cells and rows.cells:
                self.cells.add(rows.tile, rows.cells, rows.ids)
            self.tally.add(rows := _bare(rows))
            yield rows
        self._kept = kept

    def _rows(self) -> list[dict[str, Any]]:
        warning = " ".join(self.warnings)
        return [dict(self.options.parts.fields) | row | {"warning": warning} for row in self.tally.rows()]

    def _findings(self) -> dict[str, Any]:
        options = self.options
        return {
            "settings": fingerprint(options.settings_key(self.predictor), options.pixel_size, bool(options.region)),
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


def _bare(rows: Rows) -> Rows:
    """A copy, so that every outline that is traced and every column that is worked out is not kept."""
    return replace(rows, nuclei=replace(rows.nuclei), cells=rows.cells and replace(rows.cells))
