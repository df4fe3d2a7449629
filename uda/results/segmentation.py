"""An input's nuclei, in every form that users take them."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from uda.datasets.pairing import as_text
from uda.export.writers import FORMATS
from uda.imaging.images import Window
from uda.imaging.rasters import Raster
from uda.measure.rows import Rows
from uda.provenance.digests import fingerprint, input_digest
from uda.results.cohort import warn_of_mixture
from uda.results.folder import OutputFolder, confined, format_list
from uda.results.options import Options
from uda.results.unfinished import update_unfinished
from uda.segment.predictor import Predictor

if TYPE_CHECKING:
    import pandas as pd


class Segmentation(ABC):
    """What `segment` returns. The nuclei are found when they are first written, so that both go on at once."""

    predictor: Predictor  # of nuclei, unless the options give labels
    raster: Raster
    options: Options
    name: str
    file: Path | None

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def warnings(self) -> list[str]:
        """Where the result is in doubt, each with the option that settles it. Empty where all is well."""

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def labels(self, window: Window | None = None) -> np.ndarray:
        """The label image, with the table's ids. Of a slide, give a `window`: (top, left, bottom, right)."""

    @abstractmethod
    def cell_labels(self, window: Window | None = None) -> np.ndarray:
        """The same of the cells, which have their nuclei's ids."""

    @abstractmethod
    def overlay(self) -> np.ndarray:
        """The outlines on the image, as 8-bit RGB, reduced to at most 4,096 px a side."""

    @abstractmethod
    def write(self, paths: Mapping[str, Path]) -> None:
        """Each format to its path."""

    @abstractmethod
    def colours(self) -> np.ndarray:
        """The 8-bit RGB of each row of the table, as overlays show it: by its class or grade."""

    def __repr__(self) -> str:
        return f"<Segmentation of {self.name}: {len(self):,} nuclei>"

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
            source = hashlib.sha256(np.ascontiguousarray(self._pixels()).data).hexdigest()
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

    @property
    def _about(self) -> dict[str, str]:
        return {"image": Path(confined(self.name)).name, **dict(self.options.parts.fields)}

    @property
    def _file_name(self) -> str:
        is_one_file = not self.options.parts.channel_files
        return as_text(self.file.name) if self.file and is_one_file else confined(self.name)

    @property
    def _settings(self) -> str:
        return fingerprint(
            self.options.settings_key(self.predictor), self.options.pixel_size, bool(self.options.region)
        )

    @property
    @abstractmethod
    def _no_rows(self) -> Rows:
        """For the names and types of the columns."""

    @abstractmethod
    def _tiles(self) -> Iterator[Rows]: ...

    @abstractmethod
    def _rows(self) -> list[dict[str, Any]]:
        """Of `summary.csv`."""

    @abstractmethod
    def _pixels(self) -> np.ndarray:
        """The array that it was given."""
