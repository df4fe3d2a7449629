"""What a synthesizer is, and the one that translates with a CycleGAN."""

from collections.abc import Sequence

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.utils.registry import Registry
from torch import Tensor

from uda.data.batches import stack_pixels
from uda.data.patches import Crops, Patch
from uda.synthesis.cyclegan import CycleGAN
from uda.synthesis.roughening import roughen

SYNTHESIZER_REGISTRY = Registry("SYNTHESIZER")


class Synthesizer:
    """Makes labelled patches that look like the target. Subclasses override `synthesize`."""

    # Stored patches are made once and can be inpainted; the others are drawn afresh for every batch.
    stored = False

    def __init__(self, cfg: CfgNode, source: Sequence[Patch], target: Sequence[Patch]) -> None:
        self.source = Crops(source, cfg.INPUT.SOURCE_SCALES, cfg.INPUT.SOURCE_STRETCH, cfg.SYNTHESIS.FEWEST_NUCLEI)
        self.target = Crops(target, cfg.INPUT.SCALES)

    def synthesize(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, Patch]:
        """What the patch was made from, for the contact sheet, and the patch. Draw only from `rng`."""
        patch = self.source.draw(rng, size)
        return patch.pixels, patch

    def draw(self, rng: np.random.Generator, size: int) -> Patch:
        return self.synthesize(rng, size)[1]


@SYNTHESIZER_REGISTRY.register()
class CycleGANSynthesizer(Synthesizer):
    stored = True

    def __init__(self, cfg: CfgNode, source: Sequence[Patch], target: Sequence[Patch]) -> None:
        super().__init__(cfg, source, target)
        settings = cfg.SYNTHESIS.CYCLEGAN
        self.size, self.batch_size = settings.SIZE, settings.BATCH
        self.clutter = settings.CLUTTER if cfg.INPUT.INVERT_FLUORESCENCE else 0.0
        self.network = CycleGAN(
            width=settings.WIDTH,
            blocks=settings.BLOCKS,
            outer_kernel=settings.OUTER_KERNEL,
            padding_mode=settings.PADDING,
            critic_halvings=settings.CRITIC_HALVINGS,
            size=settings.SIZE,
            cycle_weight=settings.CYCLE_WEIGHT,
            identity_weight=settings.IDENTITY_WEIGHT,
            polarity_weight=settings.POLARITY_WEIGHT if cfg.INPUT.INVERT_FLUORESCENCE else 0.0,
        )

    def training_batch(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        return {
            name: stack_pixels([draw(rng, self.size) for _ in range(self.batch_size)]) * 2 - 1
            for name, draw in (("source", self._draw_source), ("target", self.target.draw))
        }

    def _draw_source(self, rng: np.random.Generator, size: int) -> Patch:
        patch = self.source.draw(rng, size)
        return roughen(rng, patch, self.clutter) if self.clutter else patch

    @torch.no_grad()
    def synthesize(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, Patch]:
        patch = self._draw_source(rng, size)
        device = next(self.network.parameters()).device
        image = (stack_pixels([patch]) * 2 - 1).to(device, memory_format=torch.channels_last)
        pixels = ((self.network.to_target(image)[0].float() + 1) * 127.5).round().byte()
        return patch.pixels, Patch(pixels.permute(1, 2, 0).contiguous().cpu().numpy(), patch.labels)
