"""From an image to a probability map of the same size."""

import cv2
import numpy as np
import torch
from scipy.special import expit

from uda.inference.predictor import Predictor
from uda.io.rasters import Raster
from uda.io.reading import check_size
from uda.modeling.precision import autocast
from uda.modeling.views import VIEWS


class SemanticPredictor(Predictor):
    def predict(self, image: np.ndarray, pixel_size: float | None = None) -> np.ndarray:
        return (self.probability(self.raster(image)) > self.cfg.TEST.MASK_THRESHOLD).astype(np.uint8)

    @torch.no_grad()
    def probability(self, raster: Raster) -> np.ndarray:
        """The model sees the whole image at the size that it was trained on."""
        check_size(*raster.shape)
        pixels = raster.read((0, 0, *raster.shape), (self.cfg.INPUT.SIZE,) * 2)
        image = self._to_tensor(self._as_trained(pixels, raster.fluorescent))[None]
        with autocast(self.device, self.dtype):
            logits = [view.undo(self.model(view.apply(image))) for view in VIEWS[: self.cfg.TEST.VIEWS]]
        return expit(cv2.resize(torch.stack(logits).mean(0)[0, 0].cpu().numpy(), raster.shape[::-1]))
