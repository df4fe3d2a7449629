"""Every test set under other lamps and at other zooms, with no flag: is the answer the same, or the doubt told?"""

from collections import defaultdict
from typing import NamedTuple

import cv2
import numpy as np

import uda
from uda.datasets.named import find_dataset
from uda.datasets.samples import evenly_spaced
from uda.imaging.images import resize
from uda.imaging.readers import read_stored
from uda.measure.doubts import BROWN_OUTSIDE
from uda.objects.labels import read_labels
from uda.objects.masks import median_diameter
from uda.results.models import Model

SETS = (
    *("kumar:test", "tnbc:test", "cryonuseg:test", "consep:test", "nuinsseg:test", "m2c:test", "epcam:test"),
    *("ihc:labelled", "cytology:test", "dapi:test", "bbbc039:validation"),
)
LAMPS = [(0.6, 0.6, 0.6), (0.8, 0.8, 0.8), (1, 0.9, 0.75), (0.75, 0.88, 1), (0.7, 0.62, 0.5)]
ZOOMS, TINY = (0.4, 0.6, 1.7, 3), 2
MOST_IMAGES = 25  # of each set, evenly spaced


class Answer(NamedTuple):
    nuclei: int = 0
    share: float | None = None
    diameter: float = 0.0  # of the nuclei that were found
    estimate: float = 0.0  # calibration's, before any was sought
    is_flagged: bool = True  # with a doubt about calibration; that brown lies outside the nuclei is a finding


def answer(model: Model, pixels: np.ndarray) -> Answer:
    try:
        result = model.segment(pixels)
    except uda.UserError:
        return Answer()
    row, estimate = result.summary().iloc[0], result.raster.calibration.diameter or 0
    return Answer(
        len(result),
        row.get("percent_positive"),
        row["diameter_px"],
        estimate,
        bool(set(result.warnings) - {BROWN_OUTSIDE}),
    )


def is_same(plain: Answer, other: Answer) -> bool:
    if plain.share is None or other.share is None:
        return abs(other.nuclei - plain.nuclei) <= 0.1 * plain.nuclei and plain.share is other.share
    return abs(other.nuclei - plain.nuclei) <= 0.1 * plain.nuclei and not abs(other.share - plain.share) > 4


def checks_of(model: Model, pixels: np.ndarray, diameter: float) -> dict[str, list[bool]]:
    def zoomed(zoom: float) -> Answer:
        return answer(model, resize(pixels, *(max(1, round(side * zoom)) for side in pixels.shape[:2])))

    plain = answer(model, pixels)
    lit = (cv2.multiply(pixels, (*lamp[: pixels.shape[2]], 0)) for lamp in LAMPS)
    checks = {"same under all lamps": [all(is_same(plain, answer(model, each)) for each in lit)]}
    checks["flagged"] = [plain.is_flagged]
    if diameter:
        answers = {1: plain} | {zoom: zoomed(zoom) for zoom in ZOOMS}
        for name in ("diameter", "estimate"):
            ratios = (getattr(each, name) / (diameter * zoom) for zoom, each in answers.items())
            checks[f"{name} within 1.5×"] = [1 / 1.5 <= ratio <= 1.5 for ratio in ratios]
        checks["flagged at 2 px"] = [zoomed(TINY / diameter).is_flagged]
    return checks


def print_invariance(model: str, sets: tuple[str, ...] = SETS) -> None:
    loaded, overall = uda.load(model), defaultdict[str, list[bool]](list)
    for name in sets:
        samples, found = find_dataset(name).samples, defaultdict[str, list[bool]](list)
        for sample in (samples[index] for index in evenly_spaced(len(samples), MOST_IMAGES)):
            assert sample.image and sample.mask
            diameter = 0.0 if sample.mask.suffix == ".geojson" else median_diameter(read_labels(sample.mask))
            for check, flags in checks_of(loaded, read_stored(sample.image).pixels, diameter).items():
                found[check] += flags
                overall[check] += flags
        _print(name, found)
    _print("all", overall)


def _print(name: str, checks: dict[str, list[bool]]) -> None:
    print(f"{name}: " + "; ".join(f"{check} {sum(flags)}/{len(flags)}" for check, flags in checks.items()), flush=True)
