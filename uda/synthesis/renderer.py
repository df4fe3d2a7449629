"""The stain renderer: source nuclei drawn on the target's own backgrounds by the Beer–Lambert law."""

from collections.abc import Sequence

import cv2
import numpy as np
from detectron2.config import CfgNode

from uda.console import track
from uda.data.patches import Patch, cut, log_uniform, random_window, tidy
from uda.io.stains import from_optical_density, optical_density
from uda.synthesis.backgrounds import Background, unguided_background
from uda.synthesis.placement import cut_stamps, place_nuclei, random_population
from uda.synthesis.synthesizer import SYNTHESIZER_REGISTRY, Synthesizer

POPULATIONS = 3
LEAST_CONTRAST = 0.8  # optical density, summed over the three channels
NOISE_SIDE = 512
NOISE_GRAINS = (0.8, 1.2, 1.8, 2.6, 4.0, 7.0)


def _smooth_noise(sigma: float) -> np.ndarray:
    noise = cv2.GaussianBlur(np.random.default_rng(0).standard_normal((NOISE_SIDE,) * 2, np.float32), (0, 0), sigma)
    return noise / noise.std()


@SYNTHESIZER_REGISTRY.register()
class StainRenderer(Synthesizer):
    """It learns nothing, so its labels are right by construction."""

    def __init__(self, cfg: CfgNode, source: Sequence[Patch], target: Sequence[Patch]) -> None:
        super().__init__(cfg, source, target)
        self.settings = cfg.SYNTHESIS.RENDERER
        self.stamps = cut_stamps(source)
        self.noises = [_smooth_noise(sigma) for sigma in NOISE_GRAINS]
        self.backgrounds = [unguided_background(image.pixels) for image in track(target, "Erasing nuclei")]

    def synthesize(self, rng: np.random.Generator, size: int) -> tuple[np.ndarray, Patch]:
        background = self.backgrounds[rng.integers(len(self.backgrounds))]
        window = random_window(rng, background.pixels.shape, size, log_uniform(rng, self.target.scales), 1.0)
        tissue = cut(background.pixels, window, size)
        populations = [random_population(rng, self.settings.DIAMETERS) for _ in range(POPULATIONS)]
        coverage = log_uniform(rng, self.settings.COVERAGE)
        labels, texture, kinds = place_nuclei(rng, self.stamps, populations, size, coverage)
        labels = self._dent(rng, labels)
        pixels = self._stain(rng, tissue, background, labels, texture, kinds)
        return tissue, Patch(pixels, tidy(labels))

    def _noise(self, rng: np.random.Generator, size: int, grains: range) -> np.ndarray:
        window = np.c_[np.eye(2), rng.integers(max(1, NOISE_SIDE - size), size=2)].astype(float)
        return cut(self.noises[rng.integers(grains.start, grains.stop)], window, size, cv2.INTER_NEAREST)

    def _dent(self, rng: np.random.Generator, labels: np.ndarray) -> np.ndarray:
        """An elastic warp: cultured nuclei are smoother than sectioned ones."""
        size, amount = len(labels), np.float32(rng.uniform(0.1, 0.9))
        steps = np.arange(size, dtype=np.float32)
        x, y = (grid + amount * self._noise(rng, size, range(4, 6)) for grid in (steps, steps[:, None]))
        return cv2.remap(labels, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE)

    def _stain(
        self,
        rng: np.random.Generator,
        tissue: np.ndarray,
        background: Background,
        labels: np.ndarray,
        texture: np.ndarray,
        kinds: np.ndarray,
    ) -> np.ndarray:
        size, inside = len(labels), labels > 0

        def trait(low: float, high: float, scatter: float) -> np.ndarray:
            """An image of a value that each population draws, and each of its nuclei varies."""
            values = rng.uniform(low, high, POPULATIONS)[kinds] + rng.normal(0, scatter, len(kinds))
            return values.astype(np.float32)[labels]

        ids = labels.astype(np.float32)
        interior = inside & (cv2.morphologyEx(ids, cv2.MORPH_GRADIENT, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) == 0)
        depth = cv2.distanceTransform(interior.view(np.uint8), cv2.DIST_L2, 3)
        rim = np.exp(-np.square(depth / np.float32(rng.uniform(1.2, 3.0))))
        variety = self.settings.TEXTURE
        hollow = trait(-0.6, 0.75, 0.12).clip(0, 0.85) * variety  # vesicular nuclei are clear within their rim
        chromatin = (trait(0.05, 0.25, 0.03) + 0.35 * hollow) * self._noise(rng, size, range(3))
        chromatin += 0.13 * self._noise(rng, size, range(3, 6)) + trait(0, 0.12, 0.02) * texture
        nucleoli = (self._noise(rng, size, range(2, 4)) - 1.5).clip(0, 0.6) * trait(-1, 2.5, 0.3).clip(0) * (1 - rim)
        darkness = np.exp(trait(*np.log(self.settings.DARKNESS), 0.15))
        profile = 1 - hollow * (1 - rim) + (variety * trait(-0.2, 0.3, 0.08) + 0.3 * hollow) * rim
        amount = darkness * (profile * np.exp(variety * chromatin) + variety * nucleoli) * inside
        # A nucleus takes the place of the tissue that it lies in; a pale one lets some of it show.
        displaced = (darkness + 0.1).clip(0, 0.95) * inside
        focus = rng.uniform(0.6, 1.4)
        amount, displaced = (cv2.GaussianBlur(layer.astype(np.float32), (0, 0), focus) for layer in (amount, displaced))
        if self.settings.MARGIN:
            edge = cv2.GaussianBlur(inside.astype(np.float32), (0, 0), focus) ** self.settings.MARGIN
            amount, displaced = amount * edge, displaced * edge
        density = optical_density(tissue)
        # However dark the tissue, a typical nucleus stands out from it.
        colour = background.nuclear_density * np.exp(rng.normal(0, 0.05, 3)).astype(np.float32)
        colour *= max(1, (sum(cv2.mean(density)) + LEAST_CONTRAST) / max(colour.sum(), 1e-3))
        density = density * cv2.merge([1 - displaced] * 3) + cv2.merge([amount * part for part in colour])
        return from_optical_density(density)
