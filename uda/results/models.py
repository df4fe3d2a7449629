"""What `uda.load` returns."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from uda.datasets.pairing import stem_of
from uda.errors import UserError
from uda.imaging.rasters import array_raster
from uda.imaging.stacks import ArraySource, Stack
from uda.results.image import ImageSegmentation
from uda.results.options import Options
from uda.results.patterns import Pattern
from uda.results.segmentation import Segmentation
from uda.results.stack import StackSegmentation
from uda.segment.instances import InstancePredictor
from uda.segment.predictor import Predictor
from uda.segment.semantic import SemanticPredictor


class Model(Predictor):
    """A trained model, whose `segment` and `predict` find nuclei."""

    def segment(
        self,
        image: str | Path | np.ndarray,
        pixel_size: float | None = None,
        *,
        diameter: float | None = None,
        channel: str | int | None = None,
        white: str | Sequence[float] | None = None,
        stain_vectors: str | Path | None = None,
        region: str | Path | None = None,
        positive: float | str | Sequence[float] | None = None,
        positive_in: str | None = None,
        cells: float | str | None = None,
        cell_channels: str | Sequence[str | int] | None = None,
        classes: str | Path | None = None,
        min_area: float | str | None = None,
        min_score: float | None = None,
        z: str | None = None,
        axes: str | None = None,
        z_spacing: float | None = None,
        pattern: str | None = None,
        name: str | None = None,
    ) -> Segmentation:
        """Find and measure the nuclei of one image, slide, z-stack or time series.

        Args:
            image: A file, or an array of any type: (H, W), (H, W, 3), (H, W, C) with `channel`, or any with `axes`.
            pixel_size: µm a pixel, in place of what the file says.
            diameter: The width of a typical nucleus in pixels, in place of the pixel size or an estimate.
            channel: The channel that shows the nuclei, by name or by index from 0.
            white: The stored red, green and blue of bare glass, in place of what is measured.
            stain_vectors: A JSON file of QuPath's with the stains' colours, in place of what is measured.
            region: A GeoJSON file. Only nuclei centred in its annotations count.
            positive: The least mean optical density of DAB in a positive nucleus; else 0.2. Three give grades.
            positive_in: Where DAB is scored: "nucleus" or, with `cells`, "cytoplasm", "membrane" or "cell".
            cells: Give each nucleus a cell that reaches at most so many µm beyond it, or pixels as in "12px".
            cell_channels: The fluorescent channels whose signal the cells' borders follow.
            classes: Give each nucleus a class: "he", which comes with uda, or a run of `uda train --classes`.
            min_area: The least area of a nucleus in µm², or in pixels as in "50px".
            min_score: The least score of a nucleus, from 0 to 1; else the model's own.
            z: For a z-stack: "volume" for nuclei in 3D, which is the default; "max" for its projection; or "each".
            axes: Those of an array, or of a TIFF that does not name them, as "ZYX" or "TCYX".
            z_spacing: µm between planes, in place of what the file says.
            pattern: The fields of the file's name, as in "{well}_s{site}_w{channel}". The files beside it that
                differ only in `channel` are its other channels.
            name: What tables and saved files call it; else the file's stem, or "image".
        """
        arguments = {key: value for key, value in locals().items() if key not in ("self", "image", "name")}
        if not isinstance(self, InstancePredictor):
            raise UserError(f"segment() is for models of nuclei. Call predict() on a {self.card.task} model.")
        options = Options.of(**arguments)
        if file := Path(image) if isinstance(image, str | Path) else None:
            if pattern:
                found = Pattern(pattern).input_of(file)
                options, name = replace(options, parts=found.parts), name or found.stem
            raster = options.open(file, self)
        elif pattern:
            raise UserError("An array has no file name for the pattern to read. Leave the pattern out.")
        elif axes:
            raster = options.calibrated(ArraySource(image, axes), None, self)
        else:
            raster = array_raster(np.asarray(image), options.given(self), any_channels=channel is not None)
        name = name or (stem_of(file) if file else "image")
        result = (
            StackSegmentation(self, raster, options, name, file)
            if isinstance(raster, Stack)
            else ImageSegmentation(self, raster, options, name, file)
        )
        result.write({})
        return result


class InstanceModel(Model, InstancePredictor):
    pass


class SemanticModel(Model, SemanticPredictor):
    pass
