"""How an image looks: its kind of stain, its colours, and what speaks for a nucleus."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from uda.appearance.stains import (
    RGB_FROM_HED,
    dab,
    darkness,
    eosin,
    haematoxylin,
    optical_density,
    stained_blobs,
)
from uda.errors import unknown_name
from uda.io.intensity import BRIGHTFIELD, FLUORESCENCE

HE, IHC = "he", "ihc"
STAINS = (HE, IHC, BRIGHTFIELD, FLUORESCENCE)
SAMPLE_SIDE = 256
LEAST_STAIN = 0.4  # optical density beyond the glass's, summed over the channels
LEAST_BROWN_SHARE = 0.01

Colour = tuple[float, float, float]  # optical densities, which sum to 1


@dataclass(frozen=True)
class Appearance:
    """Its methods take images as models see them: dark on light, so with fluorescence inverted."""

    stain: str
    brown: Colour | None = None  # of the DAB in IHC
    # Haematoxylin with no eosin, as in IHC that is negative. It must count as 0% positive, not as unmeasured.
    is_counterstain: bool = field(default=False, compare=False)

    def evidence(self, pixels: np.ndarray) -> list[np.ndarray]:
        """How much each pixel has of each stain that nuclei may carry."""
        if self.stain == IHC:
            return [haematoxylin(pixels), dab(pixels)]
        if self.stain == FLUORESCENCE:
            # Otherwise the brightest nuclei pull Otsu's cut above all the others.
            return [np.sqrt(self.measures["intensity"](pixels))]
        return [haematoxylin(pixels) if self.stain == HE else darkness(pixels)]

    def blobs(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Pixels with much of a nuclear stain, and pixels with more of it than their surroundings."""
        dark, pale = np.any([stained_blobs(stain) for stain in self.evidence(pixels)], axis=0)
        return dark, pale

    def likely_nuclei(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels in both kinds of blob."""
        return np.logical_and(*self.blobs(pixels))

    @property
    def measures(self) -> dict[str, Callable[[np.ndarray], np.ndarray]]:
        """What gives the planes whose means over a nucleus go into its row."""
        if self.stain == FLUORESCENCE:
            return {"intensity": lambda pixels: 1 - pixels[..., 0] / np.float32(255)}
        if self.stain == IHC or self.is_counterstain:
            return {"haematoxylin": haematoxylin, "dab": dab}
        return {"haematoxylin": haematoxylin} | ({"eosin": eosin} if self.stain == HE else {})


def modality_for(stain: str) -> str:
    if stain not in (*STAINS, "auto"):
        raise unknown_name("stain", stain, ["auto", *STAINS])
    return stain if stain in ("auto", FLUORESCENCE) else BRIGHTFIELD


def is_brown(density: np.ndarray) -> np.ndarray:
    """Of (..., 3) optical densities. Blood and eosin absorb as much green as blue, or more."""
    red, green, blue = np.moveaxis(density, -1, 0)
    return (blue > 1.05 * green) & (blue > 1.25 * red)


def appearance_of(pixels: np.ndarray, fluorescent: bool = False, stain: str = "auto") -> Appearance:
    """From the hues of the stained pixels, unless `stain` says."""
    if fluorescent:
        return Appearance(FLUORESCENCE)
    step = max(1, round((pixels.size / 3) ** 0.5 / SAMPLE_SIDE))
    density = optical_density(np.ascontiguousarray(pixels[::step, ::step])).reshape(-1, 3)
    # The lamp's tint is no stain, but where there is no glass the palest tissue must not pass for it.
    density = density - np.minimum(np.percentile(density, 1, axis=0), 0.25)
    total = density.sum(axis=1)
    stained = density[(total > LEAST_STAIN) & (total < 9)]
    # Pale tan is faded eosin or old glue, not DAB.
    brown = stained[is_brown(stained) & (stained.sum(axis=1) > 3 * LEAST_STAIN)]
    is_counterstain = False
    if stain == "auto":
        pink = (stained[:, 1] > 1.3 * stained[:, 0]) & (stained[:, 1] > stained[:, 2])
        red, green, blue = density[total >= np.percentile(total, 98)].mean(axis=0)
        if len(brown) > LEAST_BROWN_SHARE * len(stained) + 3 and pink.mean() < 0.2:
            stain = IHC
        else:
            stain = HE if green > 1.03 * blue and green > 0.6 * red else BRIGHTFIELD
        is_counterstain = bool(len(stained) and pink.mean() < 0.03 and 0.75 * red < green < 1.2 * red > 1.35 * blue)
    if stain != IHC:
        return Appearance(stain, is_counterstain=is_counterstain)
    colour = np.median(brown, axis=0) if len(brown) > 3 else RGB_FROM_HED[2]
    red, green, blue = (colour.clip(0.01) / colour.clip(0.01).sum()).astype(float).round(3).tolist()
    return Appearance(IHC, (red, green, blue))
