"""What `uda.load` returns."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uda.datasets.pairing import stem_of
from uda.errors import UserError
from uda.imaging.rasters import array_raster
from uda.results.options import Options
from uda.results.segmentation import Segmentation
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
        positive: float | None = None,
        min_score: float | None = None,
        name: str | None = None,
    ) -> Segmentation:
        """Find and measure the nuclei of one image or slide.

        Args:
            image: A file, or an array of any type: (H, W), (H, W, 3), or (H, W, C) if `channel` is given.
            pixel_size: µm a pixel, in place of what the file says.
            diameter: The width of a typical nucleus in pixels, in place of the pixel size or an estimate.
            channel: The channel that shows the nuclei, by name or by index from 0.
            white: The stored red, green and blue of bare glass, in place of what is measured.
            stain_vectors: A JSON file of QuPath's with the stains' colours, in place of what is measured.
            region: A GeoJSON file. Only nuclei centred in its annotations count.
            positive: The least mean optical density of DAB in a positive nucleus; else 0.2.
            min_score: The least score of a nucleus, from 0 to 1; else the model's own.
            name: What tables and saved files call it; else the file's stem, or "image".
        """
        if not isinstance(self, InstancePredictor):
            raise UserError(f"segment() is for models of nuclei. Call predict() on a {self.card.task} model.")
        numbers = dict(pixel_size=pixel_size, diameter=diameter, positive=positive, min_score=min_score)
        options = Options.of(channel=channel, white=white, stain_vectors=stain_vectors, region=region, **numbers)
        if file := Path(image) if isinstance(image, str | Path) else None:
            raster = options.open(file, self)
        else:
            raster = array_raster(np.asarray(image), options.given(self), any_channels=channel is not None)
        result = Segmentation(self, raster, options, name or (stem_of(file) if file else "image"), file)
        result.write({})
        return result


class InstanceModel(Model, InstancePredictor):
    pass


class SemanticModel(Model, SemanticPredictor):
    pass
