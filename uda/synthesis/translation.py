"""The synthesizer that translates the source with a CycleGAN."""

from collections.abc import Callable, Sequence

import cv2
import numpy as np
import torch
from fvcore.common.config import CfgNode
from torch import Tensor

from uda.cores import ordered_map
from uda.data.batches import stack_pixels
from uda.data.crowding import coverage_of, pasted, thinned
from uda.data.patches import Patch
from uda.imaging.evidence import likely_nuclei
from uda.objects.masks import soft
from uda.synthesis.cyclegan import CycleGAN
from uda.synthesis.roughening import roughen
from uda.synthesis.synthesizer import SYNTHESIZER_REGISTRY, Course, Synthesizer

CROWDED_SHARE = 0.35  # cultured nuclei seldom touch, and in one field are all of a size
TOO_SPARSE = 0.8  # of the coverage wanted
BLOCK = 128


def stained_shares(image: Patch) -> np.ndarray:
    """The share of each block that looks like nuclei."""
    blobs = likely_nuclei(image.pixels, image.stains).astype(np.float32)
    height, width = (max(1, round(side / BLOCK)) for side in blobs.shape)
    return cv2.resize(blobs, (width, height), interpolation=cv2.INTER_AREA).ravel()


def hold_then_fade(progress: float) -> float:
    """The learning rate is constant for the first half, then falls in a line to zero."""
    return min(1.0, 2 * (1 - progress))


@SYNTHESIZER_REGISTRY.register()
class CycleGANSynthesizer(Synthesizer):
    stored = True

    def __init__(self, cfg: CfgNode, source: Sequence[Patch], target: Sequence[Patch]) -> None:
        super().__init__(cfg, source, target)
        settings = cfg.SYNTHESIS.CYCLEGAN
        self.size, self.batch_size, self.steps, self.rate = settings.SIZE, settings.BATCH, settings.STEPS, settings.LR
        self.clutter = settings.CLUTTER if cfg.INPUT.INVERT_FLUORESCENCE else 0.0
        shares = ordered_map(stained_shares, target if settings.COVERAGE else [])
        self.coverages = settings.COVERAGE * np.concatenate([np.empty(0), *shares])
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

    def fit(self, train: Callable[[Course], None]) -> None:
        course = Course(
            title="CycleGAN",
            model=self.network,
            generator=self.network.to_target,
            optimizer=lambda: torch.optim.Adam(self.network.parameters(), self.rate, (0.5, 0.999), fused=True),
            schedule=hold_then_fade,
            batches=self._training_batch,
            steps=self.steps,
            replayed_inputs=("source", "target", "nuclei"),
        )
        train(course)

    def _training_batch(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        source, target = (
            [draw(rng, self.size) for _ in range(self.batch_size)] for draw in (self._draw_source, self.target.draw)
        )
        masks = [soft(np.asarray(each.labels) > 0, 1) for each in source]
        return {
            "source": stack_pixels(source) * 2 - 1,
            "target": stack_pixels(target) * 2 - 1,
            "nuclei": torch.from_numpy(np.stack(masks)),
        }

    def _draw_source(self, rng: np.random.Generator, size: int) -> Patch:
        patch = self.source.draw(rng, size)
        # Given more nuclei than the target has, the generator paints some as stroma, which is then taught as nuclei.
        wanted = rng.choice(self.coverages) if len(self.coverages) else 0
        if (self.clutter and rng.random() < CROWDED_SHARE) or coverage_of(patch) < TOO_SPARSE * wanted:
            patch = pasted(patch, self.source.draw(rng, size))
        patch = thinned(rng, patch, wanted) if len(self.coverages) else patch
        return roughen(rng, patch, self.clutter) if self.clutter else patch

    @torch.no_grad()
    def synthesize(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, Patch]:
        patch = self._draw_source(rng, size)
        device = next(self.network.parameters()).device
        image = (stack_pixels([patch]) * 2 - 1).to(device, memory_format=torch.channels_last)
        pixels = ((self.network.to_target(image)[0].float() + 1) * 127.5).round().byte()
        return patch.pixels, Patch(pixels.permute(1, 2, 0).contiguous().cpu().numpy(), patch.labels)
