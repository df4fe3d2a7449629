"""The teacher: the averaged model labels the real target images, round after round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np
from fvcore.common.registry import Registry
from torch import nn

from uda.data.batches import SegmentationBatches
from uda.data.corrections import Corrections
from uda.data.crowding import Crowded
from uda.data.dots import Dots
from uda.data.patches import Crops, Patch, PatchSource, by_area
from uda.data.smoothing import smoothed_outlines
from uda.engine.processes import shared_map
from uda.segment.predictor import Predictor
from uda.synthesis.synthesizer import Lesson
from uda.tasks import Task

STRETCH = 1.3
TEACHER_RULE_REGISTRY = Registry("TEACHER_RULE")


@dataclass(kw_only=True)
class RoundTeacher:
    task: Task
    target: Sequence[Patch]
    batches: SegmentationBatches
    predictor_for: Callable[[nn.Module, float], Predictor]  # takes the model, and the least score to report
    source_for: Callable[[Sequence[Lesson]], PatchSource]  # the labelled patches of a round
    round_starts: list[int]
    # In the first and the last round. The teacher grows sure of whatever it taught, so they rise.
    keep_scores: Sequence[float]
    doubt_scores: Sequence[float]
    ignore_doubtful: bool
    smooth_outlines: bool
    fades: Sequence[float]
    scales: Sequence[float]
    pasting: float
    decoys: float
    corrections: Corrections
    dots: Dots
    rule: Callable[[np.ndarray, np.ndarray, Predictor], np.ndarray] | None  # (pixels, labels, teacher) → labels

    def teach(self, model: nn.Module, round_index: int) -> SegmentationBatches:
        keep, doubt = (
            float(np.linspace(first, last, len(self.round_starts))[round_index])
            for first, last in (self.keep_scores, self.doubt_scores)
        )
        predictor = self.predictor_for(model, doubt)

        def label(image: Patch) -> tuple[Lesson, list[Patch]]:
            found, possible = self.task.pseudo_labels(predictor, self.dots.on(image), image.stains, keep, doubt)
            found = smoothed_outlines(found) if self.smooth_outlines else found
            found = self.corrections.over(image, self.rule(image.pixels, found, predictor) if self.rule else found)
            lesson = Lesson(image.pixels, found, possible | (found > 0), image.stains)
            labels = lesson.labels if self.ignore_doubtful else lesson.labels.clip(0)
            return lesson, [Patch(_faded(lesson, contrast), labels) for contrast in self.fades]

        taught = shared_map(label, self.target, f"Teacher, round {round_index + 1}")
        images = [image for _, versions in taught for image in versions]
        images = by_area(images, [image.pixels for image in images])
        crops = Crops(images, self.scales, STRETCH, whole=self.task.whole_images)
        return replace(
            self.batches,
            source=self.source_for([lesson for lesson, _ in taught]),
            target=Crowded(crops, self.pasting, self.decoys),
        )


def _faded(lesson: Lesson, contrast: float) -> np.ndarray:
    """Faded copies of the nuclei that the teacher is sure of teach the pale ones that it misses."""
    if contrast == 1:
        return lesson.pixels
    return cv2.addWeighted(lesson.pixels, contrast, lesson.background.pixels, 1 - contrast, 0)
