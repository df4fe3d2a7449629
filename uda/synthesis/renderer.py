"""The stain renderer: nuclei drawn on the target's own backgrounds by the Beer–Lambert law."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import cv2
import numpy as np
from fvcore.common.config import CfgNode

from uda.cores import ordered_map
from uda.data.patches import Patch, by_area, cut, log_uniform, pick, random_window, tidy
from uda.imaging.stains import from_optical_density, optical_density
from uda.synthesis.backgrounds import Background, unguided_background
from uda.synthesis.placement import Layout, pack_nuclei, place_nuclei, random_population
from uda.synthesis.restaining import browned, varied
from uda.synthesis.smears import drawn_smear
from uda.synthesis.stamps import cut_stamps, invented_stamps, with_odd_shapes
from uda.synthesis.synthesizer import SYNTHESIZER_REGISTRY, Lesson, Synthesizer
from uda.synthesis.textures import depth_in_objects, displaced_grid

POPULATIONS = 3
SMEAR_DIAMETERS = (11, 30)
LEAST_CONTRAST = 0.7  # optical density, summed over the three channels
NOISE_SIDE = 512
NOISE_GRAINS = (0.8, 1.2, 1.8, 2.6, 4.0, 7.0)


def _smooth_noise(sigma: float) -> np.ndarray:
    noise = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((NOISE_SIDE,) * 2, np.float32), (0, 0), sigma)
    return noise / noise.std()


def _by_area(backgrounds: list[Background]) -> list[Background]:
    return by_area(backgrounds, [each.pixels for each in backgrounds])


@SYNTHESIZER_REGISTRY.register()
class StainRenderer(Synthesizer):
    """It learns nothing, so its labels are right by construction."""

    needs_source = False

    def __init__(self, cfg: CfgNode, source: Sequence[Patch], target: Sequence[Patch]) -> None:
        super().__init__(cfg, source, target)
        self.settings = cfg.SYNTHESIS.RENDERER
        self.guided = cfg.TEACHER.GUIDE_INPAINTING
        self.stamps = with_odd_shapes(cut_stamps(source) if source else invented_stamps(), self.settings.ODD_SHAPES)
        self.noises = [_smooth_noise(sigma) for sigma in NOISE_GRAINS]
        self.backgrounds = _by_area(
            list(ordered_map(lambda image: unguided_background(image.pixels, image.stains), target))
        )

    def update(self, lessons: Sequence[Lesson]) -> Self:
        """Pale nuclei that the thresholds missed are erased too, and so stop being taught as background."""
        updated = copy.copy(self)
        if self.guided:
            updated.backgrounds = _by_area(list(ordered_map(lambda lesson: lesson.background, lessons)))
        return updated

    def synthesize(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, Patch]:
        if self.source.images and self.settings.SOURCE_SHARE and rng.random() < self.settings.SOURCE_SHARE:
            return super().synthesize(rng, size)
        if self.settings.SMEARS and rng.random() < self.settings.SMEARS:
            smear = drawn_smear(rng, size, log_uniform(rng, SMEAR_DIAMETERS))
            return smear.pixels, smear
        background = pick(rng, self.backgrounds)
        window = random_window(rng, background.pixels.shape, size, log_uniform(rng, self.target.scales), 1.0)
        tissue = cut(background.pixels, window, size)
        populations = [random_population(rng, self.settings.DIAMETERS) for _ in range(POPULATIONS)]
        coverage = log_uniform(rng, self.settings.COVERAGE)
        if self.settings.SHEETS and rng.random() < self.settings.SHEETS:
            layout = pack_nuclei(rng, size)
        else:
            layout = place_nuclei(rng, self.stamps, populations, size, coverage)
        layout = replace(layout, labels=self._dent(rng, layout.labels))
        patch = Patch(self._stain(rng, tissue, background, layout), tidy(layout.labels))
        return tissue, patch if background.brown is None else browned(rng, patch, varied(rng, background.brown))

    def _noise(self, rng: np.random.Generator, size: int, grains: range) -> np.ndarray:
        window = np.c_[np.eye(2), rng.integers(max(1, NOISE_SIDE - size), size=2)].astype(float)
        return cut(self.noises[rng.integers(grains.start, grains.stop)], window, size, cv2.INTER_NEAREST)

    def _dent(self, rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
        """An elastic warp: cultured nuclei are smoother than sectioned ones."""
        size, amount = len(labels), np.float32(rng.uniform(0.1, 0.9))
        x, y = displaced_grid(size, lambda: amount * self._noise(rng, size, range(4, 6)))
        return cv2.remap(labels, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)

    def _chromatin(self, rng: np.random.Generator, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
        """How much stain each pixel holds, where a typical nucleus has 1, and how much tissue it displaces."""
        labels, size, variety = layout.labels, len(layout.labels), self.settings.TEXTURE

        def trait(low: float, high: float, scatter: float) -> np.ndarray:
            """For each label, a value that its population draws and that it varies."""
            values = rng.uniform(low, high, POPULATIONS)[layout.kinds] + rng.normal(0, scatter, len(layout.kinds))
            return values.astype(np.float32)

        # Large nuclei are often vesicular: clear within a dark rim, with a nucleolus or two.
        largeness = np.array([0, *(diameter for _, diameter in layout.discs)], np.float32) / self.settings.DIAMETERS[1]
        hollow = variety * (trait(-0.9, 0.7, 0.12) + 0.6 * largeness).clip(0, 0.92)
        palest, darkest = np.log(self.settings.DARKNESS)
        darkness = np.exp(trait(palest, darkest, 0.15))
        rim_gain, grain = variety * trait(-0.2, 0.25, 0.08) + 0.2 * hollow, trait(0.04, 0.22, 0.03) + 0.5 * hollow
        if layout.cytoplasm:  # only their membranes tell packed nuclei apart
            darkness, rim_gain = np.minimum(darkness, 1.2), rim_gain + np.float32(rng.uniform(0.15, 0.6))
        nucleoli = _nucleoli(rng, layout, variety * (trait(-0.6, 0.8, 0.3) + hollow).clip(0, 1.4))

        inside = labels > 0
        rim = np.exp(-np.square(depth_in_objects(labels) / np.float32(rng.uniform(1.0, 2.6))))
        rim *= (1 + 0.25 * self._noise(rng, size, range(3, 5))).clip(0, 1.2)
        texture = grain[labels] * self._noise(rng, size, range(3)) + 0.13 * self._noise(rng, size, range(3, 6))
        texture += trait(0, 0.12, 0.02)[labels] * layout.texture
        profile = 1 - hollow[labels] * (1 - rim) + rim_gain[labels] * rim
        amount = darkness[labels] * (profile * np.exp(variety * texture * (1 - 0.5 * rim)) + nucleoli)
        # A pale nucleus lets some of the tissue show.
        return amount * inside, (darkness + 0.1 - trait(0, 0.5, 0.1) * hollow).clip(0, 0.95)[labels] * inside

    def _stain(
        self, rng: np.random.Generator, tissue: np.ndarray, background: Background, layout: Layout
    ) -> np.ndarray:
        focus, inside = rng.uniform(0.6, 1.3), (layout.labels > 0).astype(np.float32)
        amount, displaced, cover = (
            cv2.GaussianBlur(layer, (0, 0), focus) for layer in (*self._chromatin(rng, layout), inside)
        )
        # People outline a nucleus just outside its stain.
        edge = cover**self.settings.MARGIN
        cytoplasm = cv2.GaussianBlur(inside, (0, 0), rng.uniform(4, 9)) * (1 - cover) * max(0, rng.uniform(-0.4, 0.6))
        if layout.cytoplasm:
            sheet = cv2.GaussianBlur(inside, (0, 0), 12).clip(0, 0.4) / 0.4 * (1 - cover) * np.float32(layout.cytoplasm)
            cytoplasm = sheet * np.exp(0.25 * self._noise(rng, len(inside), range(1, 4)))
        amount, displaced = amount * edge + cytoplasm, displaced * edge + cytoplasm / 2
        density = optical_density(tissue)
        colour = background.nuclear_density * np.exp(rng.normal(0, 0.05, 3)).astype(np.float32)
        # However dark the tissue, a typical nucleus stands out from it.
        colour *= max(1, (sum(cv2.mean(density)) + LEAST_CONTRAST) / max(colour.sum(), 1e-3))
        return from_optical_density(
            density * cv2.merge([1 - displaced] * 3) + cv2.merge([amount * part for part in colour])
        )


def _nucleoli(rng: np.random.Generator, layout: Layout, strengths: np.ndarray) -> np.ndarray:
    spots = np.zeros(layout.labels.shape, np.float32)
    for (centre, diameter), strength in zip(layout.discs, strengths[1:].tolist(), strict=True):
        count = int(rng.integers(1, 4)) if strength else 0
        for _ in range(count):
            x, y = (centre + rng.normal(0, 0.13 * diameter, 2)).round().astype(int).tolist()
            cv2.circle(spots, (x, y), round(diameter * rng.uniform(0.04, 0.14) / count**0.5), strength, cv2.FILLED)
    return spots
