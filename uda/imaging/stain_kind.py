"""From the survey's odds to one kind of stain: what the pixels rule out, what was given, and any doubt."""

import cv2
import numpy as np

from uda.imaging import survey
from uda.imaging.channels import lone_marker
from uda.imaging.light import WHITE_QUANTILE
from uda.imaging.stains import BRIGHTFIELD, FLUORESCENCE, HE, IHC, KINDS

USUALLY = "usually "
SURE = 0.8  # a judgement with a lower probability is told to the user
IN_WORDS = dict(zip(KINDS, ("H&E", "IHC", "another brightfield stain", "fluorescence"), strict=True))


def possible_kinds(
    kinds: np.ndarray, has_nuclei: bool, values: np.ndarray, sketch: np.ndarray, sample: np.ndarray, ceiling: float
) -> dict[str, float]:
    """The survey's probabilities, less the kinds that these (N, C) values rule out."""
    odds = dict(zip(KINDS, kinds.tolist(), strict=True))
    is_colour = (values != values[:, :1]).any()
    if is_colour and odds[FLUORESCENCE] < 1 - SURE:
        return odds
    darkest, usual, brightest = np.quantile(values, (1 - WHITE_QUANTILE, 0.5, WHITE_QUANTILE), axis=0)
    is_even = (brightest - darkest < usual / 2).all()
    if is_colour:
        # Several markers would each leave dark ground, so colours that are all bright and even come from a lamp.
        has_lamp = is_even and darkest.min() > survey.LEAST_WHITE * ceiling and lone_marker(sketch) is None
        return odds | {FLUORESCENCE: 0.0} if has_lamp else odds
    # An even grey field is transmitted light only if something in it absorbs light.
    absorbs = has_nuclei and (usual - darkest > 1.3 * (brightest - usual)).all() and _has_dark_spots(sample)
    glows = 1.0 if is_even and not absorbs else odds[FLUORESCENCE]
    return {HE: 0.0, IHC: 0.0, BRIGHTFIELD: 1 - glows, FLUORESCENCE: glows}


def _has_dark_spots(sample: np.ndarray) -> bool:
    """A tenth darker than what is round them, which the dim corners of an empty well are not."""
    plane = sample[..., 0].astype(np.float32)
    return bool((cv2.blur(plane, (5, 5)) < 0.9 * cv2.blur(plane, (survey.CROP,) * 2)).any())


def chosen_kind(odds: dict[str, float], modality: str, stain: str) -> tuple[str, tuple[str, ...]]:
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
