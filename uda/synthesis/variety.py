"""What may happen to a labelled patch before it is batched."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from uda.data.dots import dotted
from uda.data.optics import through_other_optics
from uda.data.patches import Patch, pick
from uda.data.recolouring import Palette, recoloured
from uda.synthesis.artefacts import with_artefact
from uda.synthesis.restaining import restained


@dataclass(frozen=True)
class Variety:
    # The shares of patches that get each.
    restaining: float
    artefacts: float
    recolouring: float
    optics: float
    dots: float
    palettes: Sequence[Palette]

    def __call__(self, rng: np.random.Generator, patch: Patch) -> Patch:
        if patch.labels is None:
            return patch
        if self.restaining and rng.random() < self.restaining:
            patch = restained(rng, patch)
        if self.palettes and rng.random() < self.recolouring:
            patch = recoloured(patch, pick(rng, self.palettes), rng.uniform(0.3, 1))
        if self.artefacts and rng.random() < self.artefacts:
            patch = with_artefact(rng, patch)
        if self.optics and rng.random() < self.optics:
            patch = through_other_optics(rng, patch)
        return dotted(rng, patch) if self.dots and rng.random() < self.dots else patch
