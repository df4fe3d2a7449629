"""Mask R-CNN's prediction, by Detectron2's own path and by ours."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from detectron2.modeling import detector_postprocess

import uda
from benchmarks.harness import Work
from benchmarks.inputs import kumar_image
from benchmarks.training import stock_model
from uda.evaluation.instances import instance_scores
from uda.trained.model_file import read_model


def _with_aji(predict: Callable[[np.ndarray], np.ndarray]) -> Work:
    """After the timing, both sides also report their mean AJI over Kumar's training images."""

    def mean_aji() -> str:
        pairs = map(kumar_image, range(16))
        return f"AJI {np.mean([instance_scores(truth, predict(pixels))['aji'] for pixels, truth in pairs]):.4f}"

    pixels = kumar_image()[0]
    return lambda: (predict(pixels), mean_aji)[1]


def stock_prediction(model_file: Path) -> Work:
    cfg, weights = read_model(model_file)
    model = stock_model(cfg).eval()
    model.load_state_dict({name: weights[name] for name in model.state_dict()})

    @torch.no_grad()
    def predict(pixels: np.ndarray) -> np.ndarray:
        inputs = [{"image": torch.tensor(pixels).permute(2, 0, 1)}]
        found = detector_postprocess(
            model.inference(inputs, do_postprocess=False)[0], *pixels.shape[:2], cfg.TEST.MASK_THRESHOLD
        )
        labels = np.zeros(pixels.shape[:2], np.int32)
        for value, mask in reversed(list(enumerate(found.pred_masks.cpu().numpy(), 1))):
            labels[mask] = value
        return labels

    return _with_aji(predict)


def our_prediction(model_file: Path) -> Work:
    return _with_aji(uda.load(model_file, views=1).predict)
