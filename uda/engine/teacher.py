"""The teacher: the averaged model labels the real target images, round after round."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from detectron2.config import CfgNode
from torch import nn

from uda.data.batches import SegmentationBatches
from uda.data.patches import DOUBTFUL, Crops, Patch
from uda.engine.processes import shared_map
from uda.inference.instances import InstancePredictor
from uda.inference.loading import predictor_for
from uda.io.rasters import ArrayRaster
from uda.synthesis.backgrounds import Background, erase_nuclei, stained_blobs
from uda.synthesis.inpainting import grow
from uda.synthesis.renderer import StainRenderer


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
        self.cfg.MODEL.ROI_HEADS.SCORE_THRESH_TEST = self.settings.DOUBT_SCORE

    def teach(self, model: nn.Module, round_index: int) -> SegmentationBatches:
        predictor = predictor_for(model, self.cfg)
        source = self.batches.source
        guiding = self.settings.GUIDE_INPAINTING and isinstance(source, StainRenderer)

        def label(image: Patch) -> tuple[Patch, Background | None]:
            assert isinstance(predictor, InstancePredictor)
            nuclei = predictor.find_nuclei(ArrayRaster(image.pixels), zoom=1.0)
            found, scores = nuclei.labels(), np.array([nucleus.score for nucleus in nuclei.items])
            dark, pale = stained_blobs(image.pixels)
            suspect = dark & pale if self.settings.DARK else np.zeros_like(dark)
            labels = with_doubt(found, scores, self.settings.KEEP_SCORE, suspect)
            sure = labels > 0 if (labels > 0).any() else dark
            background = erase_nuclei(image.pixels, sure, (found > 0) | (dark & pale)) if guiding else None
            return Patch(image.pixels, labels if self.settings.IGNORE_DOUBTFUL else labels.clip(0)), background

        results = shared_map(label, self.target, f"Teacher, round {round_index + 1}")
        if guiding:
            source = copy.copy(source)
            source.backgrounds = [background for _, background in results]  # type: ignore[attr-defined]
        target = Crops([patch for patch, _ in results], self.settings.SCALES, stretch=1.3)
        return replace(self.batches, source=source, target=target)
