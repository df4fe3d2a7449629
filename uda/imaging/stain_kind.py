"""From the survey's odds to one kind of stain: what the pixels rule out, what was given, and any doubt."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from uda.imaging import survey
from uda.imaging.channels import lone_marker
from uda.imaging.light import WHITE_QUANTILE, Light
from uda.imaging.stains import (
    BRIGHTFIELD,
    FLUORESCENCE,
    HE,
    IHC,
    KINDS,
    SCARCE,
    hues_of,
    is_brown,
    is_haematoxylin_alone,
    lacks_eosin,
)

USUALLY = "usually "
SURE = 0.8  # a judgement with a lower probability is told to the user
IN_WORDS = dict(zip(KINDS, ("H&E", "IHC", "another brightfield stain", "fluorescence"), strict=True))


@dataclass(frozen=True)
class Samples:
    """Of an image's stored values, without its ink and margins."""

    sketch: np.ndarray  # all of it, reduced
    usable: np.ndarray  # which of those pixels count
    detail: np.ndarray  # parts at full resolution
    values: np.ndarray  # (N, C) from those parts
    ceiling: float
    lamp: Light

    @cached_property
    def hues(self) -> np.ndarray:
        return hues_of(self.lamp.apply(self.values[None]))


def stain_kind(
    kinds: np.ndarray, has_nuclei: bool, samples: Samples, modality: str, stain: str
) -> tuple[str, tuple[str, ...]]:
    """From the survey's probability of each of KINDS. Any doubt comes with it."""
    odds = _possible(kinds, has_nuclei, samples)
    if 0 < odds[HE] < SURE and lacks_eosin(samples.hues):
        odds[HE] = 0.0
    elif 1 - SURE < odds[IHC] < SURE and is_brown(samples.hues).sum() < SCARCE * len(samples.values):
        odds[IHC] = 0.0
    kind, doubts = _chosen(odds, modality, stain)
    may_be_negative = kind == HE and stain == "auto" and has_nuclei
    if may_be_negative and is_haematoxylin_alone(samples.lamp.apply(samples.sketch), samples.usable):
        return IHC, ()
    return kind, doubts if has_nuclei else ()


def _possible(kinds: np.ndarray, has_nuclei: bool, samples: Samples) -> dict[str, float]:
    """Less the kinds that the light rules out."""
    odds, values = dict(zip(KINDS, kinds.tolist(), strict=True)), samples.values
    is_colour = (values != values[:, :1]).any()
    if is_colour and odds[FLUORESCENCE] < 1 - SURE:
        return odds
    darkest, usual, brightest = np.quantile(values, (1 - WHITE_QUANTILE, 0.5, WHITE_QUANTILE), axis=0)
    is_even = (brightest - darkest < usual / 2).all()
    if is_colour:
        # Several markers would each leave dark ground, so colours that are all bright and even come from a lamp.
        is_lit = is_even and darkest.min() > survey.LEAST_WHITE * samples.ceiling
        return odds | {FLUORESCENCE: 0.0} if is_lit and lone_marker(samples.sketch, samples.usable) is None else odds
    # An even grey field is transmitted light only if something in it absorbs light.
    absorbs = has_nuclei and (usual - darkest > 1.3 * (brightest - usual)).all() and _has_dark_spots(samples.detail)
    glows = 1.0 if is_even and not absorbs else odds[FLUORESCENCE]
    return {HE: 0.0, IHC: 0.0, BRIGHTFIELD: 1 - glows, FLUORESCENCE: glows}


def _has_dark_spots(sample: np.ndarray) -> bool:
    """A tenth darker than what is round them, which the dim corners of an empty well are not."""
    plane = sample[..., 0].astype(np.float32)
    return bool((cv2.blur(plane, (5, 5)) < 0.9 * cv2.blur(plane, (survey.CROP,) * 2)).any())


def _chosen(odds: dict[str, float], modality: str, stain: str) -> tuple[str, tuple[str, ...]]:
    """The likeliest kind that is allowed, and any doubt that would change the results."""
    if modality == FLUORESCENCE:
        return FLUORESCENCE, ()
    glows = odds.pop(FLUORESCENCE) * (modality != BRIGHTFIELD)
    if modality.startswith(USUALLY) and max(glows, 1 - glows) < SURE:
        glows = float(modality.endswith(FLUORESCENCE))
    # Only IHC is scored, so a doubt between the other stains changes no figure that matters.
    is_ihc = odds[IHC] / max(sum(odds.values()), 1e-9)
    other = max((kind for kind in odds if kind != IHC), key=odds.__getitem__)
    stained = _either(is_ihc, IHC, other) if stain == "auto" else (stain, ())
    kind, doubts = _either(glows, FLUORESCENCE, stained[0])
    return (kind, doubts) if doubts or kind == FLUORESCENCE else stained


def _either(probability: float, first: str, second: str) -> tuple[str, tuple[str, ...]]:
    kind, rival = (first, second) if probability > 0.5 else (second, first)
    doubt = f"It was taken for {IN_WORDS[kind]}, but may be {IN_WORDS[rival]}. Settle that with --stain."
    return kind, (doubt,) * (max(probability, 1 - probability) < SURE)
