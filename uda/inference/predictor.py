"""What predictors of both tasks share."""

import copy

import numpy as np
import torch
from detectron2.config import CfgNode
from torch import nn

from uda.inference.fusion import fold_batch_norms
from uda.io.images import from_array
from uda.io.rasters import Raster, raster_of
from uda.modeling.memory import reuse_freed_memory
from uda.modeling.precision import choose_dtype


class Predictor:
    """A trained model, ready to segment. It works on a copy, so training may go on beside it."""

    def __init__(self, model: nn.Module, cfg: CfgNode) -> None:
        reuse_freed_memory()
        self.cfg = cfg
        self.device = next(model.parameters()).device
        self.dtype = choose_dtype(cfg.MODEL.PRECISION, self.device)
        self.model = fold_batch_norms(copy.deepcopy(model).eval()).to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def pixel_size(self) -> float | None:
        """µm a pixel of the images that the model was trained for, if known."""
        return self.cfg.DATA.TARGET_PIXEL_SIZE or None

    def raster(self, image: np.ndarray, pixel_size: float | None = None) -> Raster:
        return raster_of(from_array(np.asarray(image), pixel_size), self.cfg.DATA.TARGET_MODALITY)

    def predict(self, image: np.ndarray, pixel_size: float | None = None) -> np.ndarray:
        """The label image of an (H, W) or (H, W, 3) array of any type, given its µm a pixel if known."""
        raise NotImplementedError

    def _as_trained(self, pixels: np.ndarray, fluorescent: bool) -> np.ndarray:
        return 255 - pixels if fluorescent and self.cfg.INPUT.INVERT_FLUORESCENCE else pixels

    def _to_tensor(self, pixels: np.ndarray) -> torch.Tensor:
        return torch.from_numpy(np.ascontiguousarray(pixels)).to(self.device).permute(2, 0, 1)
