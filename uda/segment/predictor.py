"""What predictors of both tasks share."""

from abc import ABC, abstractmethod
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from uda.cores import limit_opencv
from uda.imaging.calibration import Given
from uda.imaging.rasters import Raster, array_raster
from uda.memory import reuse_freed_memory
from uda.provenance.digests import file_digest
from uda.segment.card import ModelCard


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

    @property
    def given(self) -> Given:
        """What the model expects of images."""
        card = self.card
        channel, is_balanced = card.channel or None, card.task == "instance"
        return Given(modality=card.modality, stain=card.stain, channel=channel, is_balanced=is_balanced)

    @cached_property
    def digest(self) -> str:
        return file_digest(self.file).hex() if self.file else ""

    def raster(self, image: np.ndarray, pixel_size: float | None = None) -> Raster:
        return array_raster(image, replace(self.given, channel=None, pixel_size=pixel_size))

    @abstractmethod
    def predict(self, image: np.ndarray, pixel_size: float | None = None) -> np.ndarray:
        """The label image of an (H, W) or (H, W, 3) array of any type, given its µm a pixel if known."""

    def _as_trained(self, pixels: np.ndarray, raster: Raster) -> np.ndarray:
        return pixels if self.card.invert_fluorescence else raster.calibration.light.as_seen(pixels)
