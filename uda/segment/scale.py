"""How much an image is enlarged before a model sees it, and any doubt about that."""

import math
from typing import NamedTuple

from uda.datasets.named import PIXEL_SIZE_AT_40X
from uda.errors import UserError
from uda.imaging.calibration import Calibration

USUAL_DIAMETER = 23  # px, of the nuclei that a model sees best, unless its card says
GOOD_SIZES = (0.65, 1.4)  # of that; an image whose median nucleus is within them is not resampled
NUCLEUS_MICRONS = (2.5, 40)  # no median nucleus is narrower or wider
TOO_COARSE, COARSE = 2.5, 4.5  # px; nuclei below the first cannot be outlined, and below the second many are missed
MOST_SPREAD = 1.2  # octaves
LARGEST_RESCALING, LARGEST_GUESS = 8, 4
ZOOMS_AN_OCTAVE = 4
SETTLE = "Give --pixel-size or --diameter."


class Scale(NamedTuple):
    zoom: float
    diameter: float | None = None  # px in the image, that its nuclei are expected to have
    doubts: tuple[str, ...] = ()


def zoom_for_pixel_size(pixel_size: float, own: float = PIXEL_SIZE_AT_40X, takes_any_scale: bool = True) -> float:
    """Resampling blurs, so an image that is near a model's `own` pixel size is left as it is."""
    ratio, tolerance = pixel_size / own, 1.25 if takes_any_scale else 1.05
    if not 1 / LARGEST_RESCALING <= ratio <= LARGEST_RESCALING:
        raise UserError(
            f"{pixel_size:g} µm a pixel is over {LARGEST_RESCALING} times off the model's "
            f"{own:g}. Give the right value with --pixel-size."
        )
    return 1.0 if 1 / tolerance < ratio < tolerance else ratio


def _stepped(zoom: float) -> float:
    """Another lamp moves the survey's estimate a little, and any other resampling would change a few nuclei."""
    return 2 ** (round(math.log2(zoom) * ZOOMS_AN_OCTAVE) / ZOOMS_AN_OCTAVE)


def scale_by_nuclei(calibration: Calibration, usual: float, zoom: float) -> Scale:
    """`zoom` is that of the pixel size. Only cultured nuclei, in fluorescence, are so wide as to change it."""
    found, (least, most) = calibration.diameter, GOOD_SIZES
    if not found:
        return Scale(zoom)
    is_sure, size = calibration.spread < MOST_SPREAD, found * zoom / usual
    coarse = f"Its nuclei are about {found:.0f} px wide, which is too coarse to find them all. Give a finer image"
    if calibration.pixel_size:
        microns = found * calibration.pixel_size
        if is_sure and not NUCLEUS_MICRONS[0] < microns < NUCLEUS_MICRONS[1]:
            doubt = f"At {calibration.pixel_size:.3g} µm a pixel, what look like its nuclei are {microns:.2g} µm wide."
            return Scale(zoom, found, (f"{doubt} {SETTLE}",))
        if is_sure and size > most and calibration.light.fluorescent:
            zoom = _stepped(zoom / size)
        return Scale(zoom, found, (f"{coarse}.",) * (found < COARSE and is_sure))
    if found * 2 ** (calibration.spread / 2) < TOO_COARSE and is_sure:
        raise UserError(f"{coarse[0].lower()}{coarse[1:]}, or --diameter if they are wider.")
    if size > most or (size < least and is_sure):  # enlarging in error would outline specks, and take long
        zoom = _stepped(min(1 / size, LARGEST_GUESS))
    if found < COARSE and is_sure:
        return Scale(zoom, found, (f"{coarse}, or --diameter if they are wider.",))
    unsure = f"The size of its nuclei is unsure: {found:.0f} px is likeliest"
    unsure += ", and the image may be too coarse to find them" * calibration.may_be_coarse
    return Scale(zoom, found, (f"{unsure}. {SETTLE}",) * (calibration.may_be_coarse or not is_sure))
