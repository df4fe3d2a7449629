"""What predictors of both tasks share."""

from abc import ABC, abstractmethod
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from uda.cores import limit_opencv
from uda.errors import UserError
from uda.inference.card import ModelCard
from uda.io.digests import file_digest
from uda.io.images import from_array
from uda.io.rasters import Raster, raster_of
from uda.memory import reuse_freed_memory


class Predictor(ABC):
    """A trained model, ready to segment."""

    file: Path | None = None  # that it was loaded from

    def __init__(self, card: ModelCard, threaded: bool) -> None:
        reuse_freed_memory()
        limit_opencv()
        self.card, self.threaded = card, threaded

    @property
    def pixel_size(self) -> float | None:
        """µm a pixel of the images that the model was trained for, if known."""
        return self.card.pixel_size or None

    @cached_property
    def digest(self) -> str:
        return file_digest(self.file).hex() if self.file else ""

    def segment(self, image: Any, *arguments: Any, **options: Any) -> Any:
        raise UserError(f"segment() is for models of nuclei. Call predict() on a {self.card.task} model.")

    def raster(self, image: np.ndarray, pixel_size: float | None = None) -> Raster:
        return raster_of(from_array(np.asarray(image), pixel_size), self.card.modality)

    @abstractmethod
    def predict(self, image: np.ndarray, pixel_size: float | None = None) -> np.ndarray:
        """The label image of an (H, W) or (H, W, 3) array of any type, given its µm a pixel if known."""

    def _as_trained(self, pixels: np.ndarray, fluorescent: bool) -> np.ndarray:
        return 255 - pixels if fluorescent and self.card.invert_fluorescence else pixels
