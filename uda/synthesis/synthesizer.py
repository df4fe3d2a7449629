"""What a synthesizer is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from fvcore.common.config import CfgNode
from fvcore.common.registry import Registry
from torch import nn

from uda.data.patches import Crops, Patch
from uda.imaging.stains import Stains
from uda.synthesis.backgrounds import Background, erase_nuclei, unguided_background

SYNTHESIZER_REGISTRY = Registry("SYNTHESIZER")


@dataclass(frozen=True, kw_only=True)
class Course:
    """A synthesizer's own training, which the one trainer runs as a stage that can be resumed and shared."""

    title: str  # in lower case, it names the stage's folder
    model: nn.Module  # maps a batch to figures, the total loss among them under "loss"
    generator: nn.Module  # the part of it that synthesizes, whose weights are kept
    optimizer: Callable[[], torch.optim.Optimizer]
    schedule: Callable[[float], float]
    batches: Callable[[np.random.Generator, float], Mapping[str, Any]]
    steps: int  # at --schedule 1
    replayed_inputs: tuple[str, ...] = ()  # as in `Job`


@dataclass(frozen=True)
class Lesson:
    """A target image with the teacher's pseudo-labels."""

    pixels: np.ndarray
    labels: np.ndarray
    possible: np.ndarray  # every pixel that may belong to an object
    stains: Stains

    @cached_property
    def background(self) -> Background:
        sure = self.labels > 0
        return (
            erase_nuclei(self.pixels, sure, self.possible, self.stains)
            if sure.any()
            else unguided_background(self.pixels, self.stains)
        )


class Synthesizer:
    """Makes labelled patches that look like the target. Subclasses override `synthesize`."""

    # Stored patches are made once and can be inpainted; the others are drawn afresh for every batch.
    stored = False
    needs_source = True

    def __init__(self, cfg: CfgNode, source: Sequence[Patch], target: Sequence[Patch]) -> None:
        self.source = Crops(source, cfg.INPUT.SOURCE_SCALES, cfg.INPUT.SOURCE_STRETCH, cfg.SYNTHESIS.FEWEST_NUCLEI)
        self.target = Crops(target, cfg.INPUT.SCALES)

    def fit(self, train: Callable[[Course], None]) -> None:
        """Called once, before any synthesis. A synthesizer that learns passes its course to `train`."""

    def update(self, lessons: Sequence[Lesson]) -> Self:
        """The synthesizer for a round of the teacher. This one must stay as it is, or resuming would differ."""
        return self

    def synthesize(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, Patch]:
        """What the patch was made from, for the contact sheet, and the patch. Draw only from `rng`."""
        patch = self.source.draw(rng, size)
        return patch.pixels, patch

    def draw(self, rng: np.random.Generator, size: int) -> Patch:
        return self.synthesize(rng, size)[1]
