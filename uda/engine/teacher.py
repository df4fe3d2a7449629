"""The teacher: the averaged model labels the real target images, round after round."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np
from detectron2.config import CfgNode
from torch import nn

from uda.data.batches import SegmentationBatches
from uda.data.patches import DOUBTFUL, Crops, Patch
from uda.engine.processes import shared_map
from uda.inference.instances import InstancePredictor
from uda.inference.loading import is_semantic, predictor_for
from uda.inference.semantic import SemanticPredictor
from uda.io.rasters import ArrayRaster
from uda.synthesis.backgrounds import Background, erase_nuclei, stained_blobs
from uda.synthesis.inpainting import grow
from uda.synthesis.renderer import StainRenderer

Lesson = tuple[list[Patch], Background | None]


def with_doubt(labels: np.ndarray, scores: np.ndarray, keep_score: float, suspect: np.ndarray) -> np.ndarray:
    """Keep the confident objects. Other detections, and `suspect` pixels away from objects, become doubtful."""
    kept = np.r_[False, scores >= keep_score][labels]
    doubtful = grow((labels > 0) & ~kept, 2) | (suspect & ~grow(kept, 2))
    return np.where(kept, labels, np.where(doubtful, DOUBTFUL, 0)).astype(np.int32)


class RoundTeacher:
    def __init__(self, cfg: CfgNode, steps: int, target: Sequence[Patch], batches: SegmentationBatches) -> None:
        self.settings, self.target, self.batches = cfg.TEACHER, target, batches
        # A round costs a pass over the target, so a short schedule has fewer.
        rounds = min(self.settings.ROUNDS, max(1, round(self.settings.ROUNDS * cfg.SCHEDULE**0.5)))
        starts = np.linspace(self.settings.START, 1, rounds, endpoint=False) * steps
        self.round_starts = sorted({max(1, int(start)) for start in starts})
        self.cfg = cfg.clone()
        self.cfg.TEST.VIEWS = self.settings.VIEWS

    def teach(self, model: nn.Module, round_index: int) -> SegmentationBatches:
        # The teacher grows sure of whatever it taught, so its thresholds rise from round to round.
        keep, doubt = (
            float(np.linspace(first, last, len(self.round_starts))[round_index])
            for first, last in (self.settings.KEEP_SCORES, self.settings.DOUBT_SCORES)
        )
        self.cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = doubt
        predictor, source = predictor_for(model, self.cfg), self.batches.source

        def label(image: Patch) -> Lesson:
            if isinstance(predictor, SemanticPredictor):
                return self._label_pixels(predictor, image.pixels, keep, doubt)
            assert isinstance(predictor, InstancePredictor)
            return self._label_nuclei(predictor, image.pixels, keep)

        lessons = shared_map(label, self.target, f"Teacher, round {round_index + 1}")
        if self.settings.GUIDE_INPAINTING and isinstance(source, StainRenderer):
            source = copy.copy(source)
            source.backgrounds = [background for _, background in lessons if background]
        images = [image for versions, _ in lessons for image in versions]
        target = Crops(images, self.settings.SCALES, stretch=1.3, whole=is_semantic(self.cfg))
        return replace(self.batches, source=source, target=target)

    def _label_nuclei(self, predictor: InstancePredictor, pixels: np.ndarray, keep: float) -> Lesson:
        nuclei = predictor.find_nuclei(ArrayRaster(pixels), zoom=1.0)
        found, scores = nuclei.labels(), np.array([nucleus.score for nucleus in nuclei.items])
        dark, pale = stained_blobs(pixels)
        labels = with_doubt(found, scores, keep, dark & pale)
        background = erase_nuclei(pixels, labels > 0 if (labels > 0).any() else dark, (found > 0) | (dark & pale))
        # Faded copies of the nuclei that it is sure of teach it the pale ones that it misses.
        versions = [cv2.addWeighted(pixels, kept, background.pixels, 1 - kept, 0) for kept in self.settings.FADES]
        return [self._taught(version, labels) for version in versions], background

    def _label_pixels(self, predictor: SemanticPredictor, pixels: np.ndarray, keep: float, doubt: float) -> Lesson:
        probability = predictor.probability(ArrayRaster(pixels))
        sure, possible = probability >= keep, probability >= doubt
        return [self._taught(pixels, np.where(sure, 1, DOUBTFUL * possible).astype(np.int32))], None

    def _taught(self, pixels: np.ndarray, labels: np.ndarray) -> Patch:
        return Patch(pixels, labels if self.settings.IGNORE_DOUBTFUL else labels.clip(0))
