"""An image's nuclei, in every form that users take them."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uda.appearance import IHC, Appearance, appearance_of
from uda.datasets.pairing import as_text, stem_of
from uda.errors import UserError
from uda.inference.instances import InstancePredictor, Wanted
from uda.io.atomic import write_json
from uda.io.digests import fingerprint, quick_digest
from uda.io.images import from_array, write_picture
from uda.io.nuclei import Mosaic, Nuclei
from uda.io.rasters import ArrayRaster, Raster, glance, raster_of
from uda.io.reading import check_size
from uda.io.runs import Runs, Window
from uda.results import texts
from uda.results.check import check_picture
from uda.results.cohort import warn_of_mixture
from uda.results.folder import OutputFolder, confined, format_list
from uda.results.measurements import POSITIVE_DAB, Rows
from uda.results.options import Options
from uda.results.pictures import overlay_of, write_label_tiff
from uda.results.tally import Tally
from uda.results.unfinished import update_unfinished

if TYPE_CHECKING:
    import pandas as pd

FORMATS = ("labels", "geojson", "csv", "parquet", "summary", "coco", "overlay")
WITH_STAINS = {"geojson", "csv", "parquet", "summary", "check"}


class Segmenter(InstancePredictor):
    def segment(
        self,
        image: str | Path | np.ndarray,
        pixel_size: float | None = None,
        *,
        diameter: float | None = None,
        channel: str | int | None = None,
        region: str | Path | None = None,
        positive: float | None = None,
        min_score: float | None = None,
        name: str | None = None,
    ) -> "Segmentation":
        """Find and measure the nuclei of one image or slide.

        Args:
            image: A file, or an array of any type: (H, W), (H, W, 3), or (H, W, C) if `channel` is given.
            pixel_size: µm a pixel, in place of what the file says.
            diameter: The width of a typical nucleus in pixels, in place of the pixel size or an estimate.
            channel: The nuclear channel of multichannel fluorescence, by name or by index from 0.
            region: A GeoJSON file. Only nuclei centred in its annotations count.
            positive: The least mean optical density of DAB in a positive nucleus; else 0.2.
            min_score: The least score of a nucleus, from 0 to 1; else the model's own.
            name: What tables and saved files call it; else the file's stem, or "image".
        """
        options = Options.of(
            channel, region, pixel_size=pixel_size, diameter=diameter, positive=positive, min_score=min_score
        )
        if file := Path(image) if isinstance(image, str | Path) else None:
            raster = options.open(file, self)
        else:
            stored = from_array(np.asarray(image), pixel_size, any_channels=channel is not None)
            raster = raster_of(stored, self.card.modality, options.channel)
        result = Segmentation(self, raster, options, name or (stem_of(file) if file else "image"), file)
        result.write({})
        return result


@dataclass(eq=False, repr=False)
class Segmentation:
    """What `segment` returns. The nuclei are found when they are first written, so that both go on at once."""

    predictor: InstancePredictor
    raster: Raster
    options: Options
    name: str
    file: Path | None
    measures_stains: bool = True
    title: str = ""  # of a progress bar

    def __post_init__(self) -> None:
        regions = self.options.regions()
        if regions and not regions.reach((0, 0, *self.raster.shape)):
            raise UserError("--region lies outside it. Export the region from this image.")
        self.scale = self.predictor.scale_of(self.raster, self.options.diameter)
        self.wanted = Wanted(regions, self.options.min_score, self.look if self.measures_stains else None)
        self.mosaic, self._is_whole = Mosaic(self.raster.shape), False

    def __len__(self) -> int:
        return self.mosaic.count

    def __repr__(self) -> str:
        return f"<Segmentation of {self.name}: {len(self):,} nuclei>"

    @cached_property
    def look(self) -> Appearance:
        stain = IHC if self.options.positive is not None else self.predictor.card.stain
        return appearance_of(glance(self.raster), self.raster.fluorescent, stain)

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

        tally = self._tally()
        for rows in self._tiles():
            tally.add(rows)
        known = [{key: np.nan if value is None else value for key, value in row.items()} for row in tally.rows()]
        options = self.options.describe(self.predictor)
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
        if isinstance(self.raster, ArrayRaster) and not self.file:
            source = hashlib.sha256(np.ascontiguousarray(self.raster.stored).data).hexdigest()
        else:
            source = quick_digest(self.file or Path())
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
        streamed = {
            "geojson": lambda path: texts.geojson(path, self._no_rows),
            "csv": lambda path: texts.csv(path, self._stem, self._no_rows),
            "parquet": lambda path: texts.parquet(path, self._stem, self._no_rows),
            "coco": lambda path: texts.coco(path, self._file_name, self.raster.shape),
        }
        tally = self._tally() if paths.keys() & {"summary", "check"} else None
        with ExitStack() as stack:
            takers = [stack.enter_context(streamed[kind](path)) for kind, path in paths.items() if kind in streamed]
            for rows in self._tiles():
                for take in takers + ([tally.add] if tally else []):
                    take(rows)
        if "labels" in paths:
            write_label_tiff(paths["labels"], self.mosaic, self.raster)
        if "overlay" in paths:
            write_picture(paths["overlay"], self.overlay())
        if tally and "summary" in paths:
            write_json(paths["summary"], self._findings(tally))
        if tally and "check" in paths:
            write_picture(paths["check"], check_picture(tally, self.mosaic))

    @property
    def _stem(self) -> str:
        return Path(confined(self.name)).name

    @property
    def _file_name(self) -> str:
        return as_text(self.file.name) if self.file else confined(self.name)

    @cached_property
    def _no_rows(self) -> Rows:
        """For the names and types of the columns."""
        none = Nuclei(Runs.joined([]), np.empty(0), dict.fromkeys(self.wanted.columns(self.raster), np.empty(0)))
        least_dab = POSITIVE_DAB if self.options.positive is None else self.options.positive
        return Rows(none, 1, self.raster.pixel_size, least_dab, self.wanted.regions)

    def _tiles(self) -> Iterator[Rows]:
        store, first_id = self.mosaic.store, 1
        found = (
            (store[tile] for tile in store)
            if self._is_whole
            else self.predictor.fill(self.mosaic, self.raster, self.scale.zoom, self.wanted, self.title)
        )
        for nuclei in found:
            # A copy, so that the store does not keep every outline that is traced.
            yield replace(self._no_rows, nuclei=replace(nuclei), first_id=first_id)
            first_id += len(nuclei)
        self._is_whole = True

    def _tally(self) -> Tally:
        return Tally(self.raster, self.look, self.wanted.regions, self.scale.zoom)

    def _findings(self, tally: Tally) -> dict[str, Any]:
        options = self.options
        return {
            "settings": fingerprint(options.settings_key(self.predictor), options.pixel_size, bool(options.region)),
            "options": options.describe(self.predictor),
            "stain": IHC if "dab" in self.look.measures else self.look.stain,
            "pixel_size": self.raster.pixel_size,
            "scale": self.scale.note,
            "traits": tally.traits(),
            "rows": tally.rows(),
        }
