"""From an image to a probability map of the same size."""

import cv2
import numpy as np
import scipy

from uda.imaging.rasters import Raster
from uda.io.reading import check_size
from uda.segment.backend import SemanticBackend
from uda.segment.card import ModelCard
from uda.segment.predictor import Predictor


class SemanticPredictor(Predictor):
    def __init__(self, card: ModelCard, backend: SemanticBackend) -> None:
        super().__init__(card, backend.threaded)
        self.backend = backend

    def predict(self, image: np.ndarray, pixel_size: float | None = None) -> np.ndarray:
        return self.mask(self.probability(self.raster(image)))

    def mask(self, probability: np.ndarray) -> np.ndarray:
        return (probability > self.card.mask_threshold).astype(np.uint8)

    def probability(self, raster: Raster) -> np.ndarray:
        """The model sees the whole image at the size that it was trained on."""
        check_size(*raster.shape)
        pixels = raster.read((0, 0, *raster.shape), (self.card.input_size,) * 2)
        logits = self.backend.logits(self._as_trained(pixels, raster))
        return scipy.special.expit(cv2.resize(logits, raster.shape[::-1]))
