"""An image's nuclei, in every form that users take them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uda.datasets.pairing import as_text
from uda.errors import UserError
from uda.export.pictures import overlay_of
from uda.export.writers import FORMATS, WRITERS, Subject
from uda.imaging.calibration import IN_WORDS
from uda.imaging.images import Window
from uda.imaging.rasters import Raster
from uda.io.reading import check_size
from uda.measure.doubts import doubts_about
from uda.measure.rows import POSITIVE_DAB, Rows
from uda.measure.signals import mean_signals, signal_names
from uda.measure.tally import Tally
from uda.objects.nuclei import Mosaic, Nuclei
from uda.objects.runs import Runs
from uda.provenance.digests import fingerprint, quick_digest
from uda.results.cohort import warn_of_mixture
from uda.results.folder import OutputFolder, confined, format_list
from uda.results.options import Options
from uda.results.unfinished import update_unfinished
from uda.segment.instances import InstancePredictor

if TYPE_CHECKING:
    import pandas as pd


@dataclass(eq=False, repr=False)
class Segmentation:
    """What `segment` returns. The nuclei are found when they are first written, so that both go on at once."""

    predictor: InstancePredictor
    raster: Raster
    options: Options
    name: str
    file: Path | None
    measures_signals: bool = True
    title: str = ""  # of a progress bar

    def __post_init__(self) -> None:
        self.regions = self.options.regions()
        if self.regions and not self.regions.reach((0, 0, *self.raster.shape)):
            raise UserError("--region lies outside it. Export the region from this image.")
        self.scale = self.predictor.scale_of(self.raster.calibration, self.options.diameter)
        self.mosaic, self.tally = Mosaic(self.raster.shape), Tally(self.raster, self.regions, self.scale)
        self._kept: list[Rows] | None = None

    def __len__(self) -> int:
        return self.mosaic.count

    def __repr__(self) -> str:
        return f"<Segmentation of {self.name}: {len(self):,} nuclei>"

    @property
    def warnings(self) -> list[str]:
        """Where the result is in doubt, each with the option that settles it. Empty where all is well."""
        return doubts_about(self.tally, is_filtered=bool(self.regions) or self.options.min_score is not None)

    def describe(self) -> str:
        width, stain = self.tally.diameter, IN_WORDS[self.raster.calibration.stains.kind]
        is_assumed = not (self.predictor.card.diameter or self.raster.pixel_size or self.options.diameter)
        scale = "; no pixel size, so its native scale is taken to be the training target's" * is_assumed
        return f"{len(self):,} nuclei{f' about {width:.0f} px wide' if width else ''}, in {stain}{scale}"

    def labels(self, window: Window | None = None) -> np.ndarray:
        """The label image, with the table's ids. Of a slide, give a `window`: (top, left, bottom, right)."""
        top, left, bottom, right = window = window or (0, 0, *self.raster.shape)
        check_size(bottom - top, right - left)
        return self.mosaic.labels(window)

    def table(self) -> "pd.DataFrame":
        """A row for each nucleus, with the columns of the `csv` format."""
        import pandas as pd

        parts = [rows.columns for rows in (self._no_rows, *self._tiles())]
        return pd.DataFrame(
            {"image": self._stem} | {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        )

    def summary(self) -> "pd.DataFrame":
        """A row for the whole image and one for each region, with the columns of `summary.csv`."""
        import pandas as pd

        options = self.options.describe(self.predictor)
        known = [{key: np.nan if value is None else value for key, value in row.items()} for row in self._rows()]
        return pd.DataFrame([{"image": self._file_name, **row, "options": options} for row in known])

    def overlay(self) -> np.ndarray:
        """The outlines on the image, as 8-bit RGB, reduced to at most 4,096 px a side."""
        return overlay_of(self.mosaic, self.raster)

    def save(self, folder: str | Path, formats: str | Sequence[str] = "labels", overwrite: bool = False) -> None:
        """Write the files that `uda predict` would.

        Args:
            folder: Where to write. Its `summary.csv` gathers every image that is saved there. If another process
                or thread is writing it, this one waits.
            formats: Any of labels, geojson, csv, parquet, summary, coco and overlay.
            overwrite: Also replace files that were edited, or were made from another image of this name.
        """
        output = OutputFolder(Path(folder), format_list(formats), self.options.settings_key(self.predictor), overwrite)
        output.check_formats(FORMATS, "instance")
        if not self.file:
            source = hashlib.sha256(np.ascontiguousarray(self.raster.planes.windows.pixels).data).hexdigest()
        else:
            source = quick_digest(self.file)
        inputs = [path.resolve() for path in (self.file, self.options.region) if path]
        name = confined(self.name)
        with output.writing(FORMATS, announce=False) as output, output.working_on(name):
            record = output.record(name, self._file_name, source, self.options, inputs)
            if kinds := record.to_make(output.kinds):
                with record.replacing(kinds) as paths:
                    self.write(paths)
            if output.has_table:
                unfinished = update_unfinished(output.path, {}, [self.file] if self.file else [])
                warn_of_mixture(output.cohort.write(unfinished))

    def write(self, paths: Mapping[str, Path]) -> None:
        """Each format to its path."""
        subject = Subject(
            self._stem, self._file_name, self.raster, self.mosaic, self._no_rows, self.tally, self._findings
        )
        with ExitStack() as stack:
            takers = [stack.enter_context(WRITERS[kind].open(path, subject)) for kind, path in paths.items()]
            for rows in self._tiles():
                for take in takers:
                    take(rows)

    @property
    def _stem(self) -> str:
        return Path(confined(self.name)).name

    @property
    def _file_name(self) -> str:
        return as_text(self.file.name) if self.file else confined(self.name)

    @cached_property
    def _no_rows(self) -> Rows:
        """For the names and types of the columns."""
        least_dab = POSITIVE_DAB if self.options.positive is None else self.options.positive
        signals = dict.fromkeys(signal_names(self.raster) if self.measures_signals else (), np.empty(0))
        return Rows(Nuclei(Runs.joined([]), np.empty(0)), signals, 1, self.raster.pixel_size, least_dab, self.regions)

    def _tiles(self) -> Iterator[Rows]:
        """Segmented and measured the first time. They are kept for later, unless the nuclei go to a journal."""
        if self._kept is not None:
            yield from map(_bare, self._kept)
            return
        kept, zoom, least_score = [], self.scale.zoom, self.options.min_score
        for nuclei in self.predictor.fill(self.mosaic, self.raster, zoom, self.regions, least_score, self.title):
            signals = mean_signals(nuclei, self.raster) if self.measures_signals else {}
            rows = replace(self._no_rows, nuclei=nuclei, signals=signals, first_id=self.tally.count + 1)
            kept += [rows] if isinstance(self.mosaic.store, dict) else []
            self.tally.add(rows := _bare(rows))
            yield rows
        self._kept = kept

    def _rows(self) -> list[dict[str, Any]]:
        warning = " ".join(self.warnings)
        return [row | {"warning": warning} for row in self.tally.rows()]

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
        }


def _bare(rows: Rows) -> Rows:
    """A copy, so that every outline that is traced and every column that is worked out is not kept."""
    return replace(rows, nuclei=replace(rows.nuclei))
