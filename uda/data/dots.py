"""Dots that people put on the nuclei of some target images.

The model learns from labelled patches that a green dot lies on a nucleus of its own. Shown the people's dots, the
teacher then outlines the faint and the crowded nuclei that it would miss or merge.
"""

from dataclasses import replace
from functools import cache

import cv2
import numpy as np

from uda.data.patches import Patch
from uda.datasets.samples import Dataset
from uda.objects.annotations.geojson import read_points
from uda.objects.nuclei import Nuclei
from uda.objects.runs import Runs
from uda.provenance.digests import pixel_digest

COLOUR, RADIUS = (0, 255, 0), 2
DOTTED_PATCHES = 0.13
MARKED, SLIP = 0.85, 0.1  # people dot so many of the nuclei, about that far off centre in widths


def _painted(pixels: np.ndarray, dots: np.ndarray) -> np.ndarray:
    pixels = pixels.copy()
    for place in np.floor(dots).astype(int).tolist():
        cv2.circle(pixels, place, RADIUS, COLOUR, cv2.FILLED)
    return pixels


def dotted(rng: np.random.Generator, patch: Patch) -> Patch:
    """A labelled patch as a person might have dotted it."""
    assert patch.labels is not None
    runs, ids = Runs.of(patch.labels.clip(0)).renumbered()
    nuclei = Nuclei(runs, np.ones(len(ids)))
    dots = np.column_stack(nuclei.centre[::-1]) + rng.normal(0, SLIP, (len(ids), 2)) * np.sqrt(nuclei.area)[:, None]
    return replace(patch, pixels=_painted(patch.pixels, dots[rng.random(len(ids)) < MARKED]))


class Dots:
    def __init__(self, dataset: Dataset | None) -> None:
        self._digest, samples = cache(pixel_digest), dataset.samples if dataset else []
        self._by_image = {
            self._digest(each.image): read_points(each.mask) for each in samples if each.image and each.mask
        }

    def on(self, image: Patch) -> np.ndarray:
        """Its pixels, with any dots that it has."""
        if not self._by_image or not image.place or (dots := self._by_image.get(self._digest(image.place[0]))) is None:
            return image.pixels
        top, left, bottom, right = image.place[1]
        zoom = np.divide(image.pixels.shape[1::-1], (right - left, bottom - top))
        return _painted(image.pixels, (dots - (left, top)) * zoom)
