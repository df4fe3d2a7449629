"""Optical density, and the stains that it is made of, in 8-bit images whose white is 255."""

from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import cv2
import numpy as np

from uda.errors import UserError, unknown_name
from uda.io.reading import read_json, reading

KINDS = HE, IHC, BRIGHTFIELD, FLUORESCENCE = "he", "ihc", "brightfield", "fluorescence"

# The optical density of haematoxylin, eosin and DAB in red, green and blue (Ruifrok and Johnston, 2001).
RGB_FROM_HED = np.array([[0.65, 0.70, 0.29], [0.07, 0.99, 0.11], [0.27, 0.57, 0.78]])
HED_FROM_RGB = np.linalg.inv(RGB_FROM_HED)
_DENSITY = -np.log(np.maximum(np.arange(256, dtype=np.float32), 1) / 255)

# Optical densities are to base 10. A paler pixel has the hue of its noise, and a darker one that of stray light.
TRUE_HUES = (0.15, 1.3)
SCARCE = 0.002  # of the pixels; with so few, a stain's own colour and the standard one count alike
SECOND_STAIN = 0.045  # of the first one's spread; real H&E has more
MOST_COUNTERSTAIN = 0.35
# Beyond that density haematoxylin turns grey, and unmixing would take this share of the excess for DAB.
LINEAR_UP_TO, CROSSTALK = 0.6, 0.6

Colour = tuple[float, float, float]  # optical densities, of length 1


def optical_density(rgb: np.ndarray) -> np.ndarray:
    """As a natural logarithm."""
    return cv2.LUT(rgb, _DENSITY)


def from_optical_density(density: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(np.exp(-density), alpha=255)


def _unmixed(weights: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    return np.maximum(cv2.transform(optical_density(rgb), weights[None] / np.log(10)), 0)


def _weights(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """For each of two stains. As in QuPath, a third is whatever they leave."""
    return np.linalg.pinv([first, second]).T


# By the standard colours. The first is scikit-image's `rgb2hed`, to base 10.
haematoxylin = partial(_unmixed, HED_FROM_RGB[:, 0])
dab = partial(_unmixed, _weights(*RGB_FROM_HED[[0, 2]])[1])
darkness = partial(_unmixed, np.full(3, 1 / 3))


@dataclass(frozen=True)
class Stains:
    kind: str = HE
    colours: tuple[Colour, Colour] | None = None  # of haematoxylin, and of eosin or DAB; else the standard ones
    has_dab: bool = False  # whether it is more than scarce

    @property
    def vectors(self) -> np.ndarray:
        return np.array(self.colours) if self.colours else RGB_FROM_HED[[0, 2 if self.kind == IHC else 1]]

    @cached_property
    def _unmixing(self) -> np.ndarray:
        """With a row to spare, since OpenCV is fastest on square matrices."""
        return np.r_[_weights(*self.vectors) / np.log(10), np.zeros((1, 3))]

    def amounts(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """The planes whose means over a nucleus go into its row."""
        if self.kind == BRIGHTFIELD and not self.colours:
            return {"haematoxylin": haematoxylin(pixels)}
        amounts = cv2.transform(optical_density(pixels), self._unmixing)
        nuclear, other, _ = cv2.split(cv2.threshold(amounts, 0, 0, cv2.THRESH_TOZERO, amounts)[1])
        if self.kind != IHC:
            return {"haematoxylin": nuclear} | ({"eosin": other} if self.kind == HE else {})
        return {
            "haematoxylin": nuclear,
            "dab": np.maximum(other - CROSSTALK * np.maximum(nuclear - LINEAR_UP_TO, 0), 0),
        }


def modality_for(stain: str) -> str:
    if stain not in (*KINDS, "auto"):
        raise unknown_name("stain", stain, ["auto", *KINDS])
    return stain if stain in ("auto", FLUORESCENCE) else BRIGHTFIELD


def hues_of(pixels: np.ndarray) -> np.ndarray:
    """(N, 3) optical densities of length 1, of the pixels whose hue is their stain's."""
    density = optical_density(pixels).reshape(-1, 3) / np.float32(np.log(10))
    strength = np.sqrt(np.square(density) @ np.ones(3, np.float32))
    clear = np.flatnonzero((strength > TRUE_HUES[0]) & (strength < TRUE_HUES[1]))
    return density[clear] / strength[clear, None]


def is_brown(density: np.ndarray) -> np.ndarray:
    """Of (..., 3) optical densities. Blood and eosin absorb as much green as blue, or more."""
    red, green, blue = np.moveaxis(density, -1, 0)
    return (blue > 1.05 * green) & (blue > 1.25 * red)


def lacks_eosin(hues: np.ndarray) -> bool:
    """Most of the stained pixels absorb more red than green. In H&E hardly any do, since eosin takes green alone."""
    red, green, _ = hues.T
    return bool(2 * np.sum(red > green) > len(red))


def is_haematoxylin_alone(pixels: np.ndarray, usable: np.ndarray) -> bool:
    """As in negative IHC: the densities vary in one colour only, and it absorbs red as eosin does not."""
    places = np.flatnonzero(usable)[:: int(usable.sum()) // 2**15 | 1]
    density = optical_density(cv2.blur(pixels, (3, 3)).reshape(-1, 3)[places][None])
    variances, colours = np.linalg.eigh(np.cov(density.reshape(-1, 3).T, bias=True))
    red, green, blue = np.abs(colours[:, 2])
    return bool(variances[1] < SECOND_STAIN**2 * variances[2] and red > (green + blue) / 2)


def measure_stains(kind: str, hues: np.ndarray, pixels: int) -> Stains:
    """A stain's colour is that of the purer half of the pixels that are nearer to it than to the other stain.

    `hues` are those that were found among so many `pixels`.
    """
    if kind not in (HE, IHC):
        return Stains(kind)
    standard, prior = Stains(kind).vectors, SCARCE * pixels
    leaning = hues @ (standard[0] - standard[1]).astype(np.float32)
    colours, counts = [], []
    for usual, towards in zip(standard, (leaning, -leaning), strict=True):
        # Grey leans neither way, so a pixel must come a quarter of the way to the standard colour.
        nearer = towards > np.square(standard[0] - standard[1]).sum() / 8
        purer = hues[towards >= np.median(towards[nearer])] if nearer.any() else hues[:0]
        colours.append(_unit(purer.sum(axis=0) + prior * usual))
        counts.append(len(purer))
    if kind == IHC:  # even the purest brown lies over some counterstain
        blue = np.linalg.lstsq(np.c_[colours[0], standard[1]], colours[1])[0][0]
        colours[1] = _unit(colours[1] - np.clip(blue, 0, MOST_COUNTERSTAIN) * np.array(colours[0]))
    return Stains(kind, (colours[0], colours[1]), kind == IHC and counts[1] > prior)


def _unit(colour: np.ndarray) -> Colour:
    red, green, blue = (colour / np.linalg.norm(colour)).tolist()
    return red, green, blue


def read_stain_vectors(path: Path) -> tuple[Stains, tuple[float, ...] | None]:
    """The stains and any background of the JSON that QuPath's `setColorDeconvolutionStains` takes."""
    stated = read_json(path)
    with reading(path):
        try:
            names = [str(stated[f"Stain {number}"]).lower() for number in (1, 2)]
            values = np.array([stated[f"Values {number}"].split() for number in (1, 2)], float).reshape(2, 3)
            white = tuple(np.array(stated["Background"].split(), float).reshape(3)) if "Background" in stated else None
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise UserError(
                'it needs "Stain 1", "Values 1", "Stain 2" and "Values 2", with three numbers for each stain. '
                "Copy them from setColorDeconvolutionStains in QuPath's workflow."
            ) from error
        if not np.isfinite(values).all() or np.linalg.matrix_rank(values, 1e-2) < 2 or not min(white or [1]) > 0:
            raise UserError("its stains must be two different colours, and its background must be above 0.")
    order = [1, 0] if names[0] in ("dab", "eosin") else [0, 1]
    kind = {"dab": IHC, "eosin": HE}.get(names[order[1]], BRIGHTFIELD)
    return Stains(kind, (_unit(values[order[0]]), _unit(values[order[1]])), kind == IHC), white
