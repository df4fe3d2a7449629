"""Finding how large an image's nuclei are, by running the model on a sample of it at a few scales."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from uda.io.rasters import Raster, busiest_places, window_at

PROBE_SIDE, PROBES = 208, 2  # in the model's pixels, and how many places are probed at each zoom
ZOOMS = (1 / 8, 1 / 4, 1 / 2, 1, 2, 4)
GOOD_SIZES = (0.7, 1.5)  # of the model's own nucleus; images within this are not resampled
REDUCED_TO = 1.25  # larger nuclei are left somewhat large, which keeps their detail
SURE_SCORE, LEAST_SCORE, LARGE_ENOUGH = 0.8, 0.68, 0.8
LASTING_SCORE = 0.75
LARGEST_SHARE = 0.25  # of a reduced image; a larger object is a stroke of ink or the section itself
WIDEST = 175  # in the image's pixels; what is wider is far more often a gland than a nucleus
TINY, FEWEST_TINY = 6, 25  # any grain shows a few objects below that width

# Takes an image as the raster gives it, and returns each object's area and score.
Finder = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]


class Probe(NamedTuple):
    zoom: float
    diameter: float  # the median by area, in the model's pixels
    confidence: float
    sure: int


def estimate_diameter(find: Finder, raster: Raster, usual: float) -> float | None:
    """A typical nucleus in the image's own pixels, or None if no scale shows any. `usual` is the model's own.

    The first zoom that shows large, sure objects counts: enlarged further, specks of chromatin look as sure.
    Not so if, twice as large, they fall apart into many smaller ones, as a gland or a cluster of nuclei does.
    """
    look, probes = cache(partial(_probe, find, raster, busiest_places(raster, PROBES))), list[Probe]()
    for zoom in ZOOMS:
        probe = look(zoom)
        if probe.sure < (FEWEST_TINY if probe.diameter / zoom < TINY else 1) or probe.diameter / zoom > WIDEST:
            continue
        # So far reduced, blotches of ink look like nuclei too, but not at the zooms on either side.
        if zoom < 1 / 2 and max(look(2 * zoom).confidence, look(max(zoom / 2, ZOOMS[0])).confidence) < LASTING_SCORE:
            continue
        is_clear = probe.confidence >= SURE_SCORE and probe.diameter >= LARGE_ENOUGH * usual
        if is_clear and (zoom >= 1 or not _falls_apart(probe, look(2 * zoom))):
            # The zoom before may have fallen just short of large, and be surer.
            short = [each for each in probes[-1:] if GOOD_SIZES[0] <= each.diameter / usual < LARGE_ENOUGH]
            probe = max([probe, *short], key=lambda each: each.confidence)
            return probe.diameter / probe.zoom
        if probe.confidence >= (LEAST_SCORE if zoom > ZOOMS[0] else SURE_SCORE) and (probe.sure > 1 or zoom == 1):
            probes.append(probe)
    best = max(probes, key=lambda probe: probe.confidence - 0.03 * abs(np.log2(probe.zoom)), default=None)
    return best and best.diameter / best.zoom


def _falls_apart(probe: Probe, closer: Probe) -> bool:
    """True nuclei look about twice as wide at twice the zoom."""
    growth = closer.diameter / probe.diameter
    return (growth < 1 and closer.sure >= probe.sure) or (growth < 1.25 and closer.confidence > probe.confidence)


def _probe(find: Finder, raster: Raster, places: list[tuple[int, int]], zoom: float) -> Probe:
    height, width = (min(round(PROBE_SIDE / zoom), side) for side in raster.shape)
    size = (round(height * zoom), round(width * zoom))
    if min(size) < 16:
        return Probe(zoom, 0, 0, 0)
    windows = sorted({window_at(raster, place, (height, width)) for place in places})
    found = [find(raster.read(window, size)) for window in windows]
    areas, scores = (np.concatenate(parts) for parts in zip(*found, strict=True))
    sure = (scores > 0.5) & ((areas < LARGEST_SHARE * size[0] * size[1]) | (zoom >= 1))
    if not sure.any():
        return Probe(zoom, 0, 0, 0)
    # A few objects prove little, so a doubtful one is counted in.
    confidence = (np.sum(scores * areas) + areas.mean() / 2) / (areas.sum() + areas.mean())
    area = np.quantile(areas[sure], 0.5, weights=areas[sure], method="inverted_cdf")
    return Probe(zoom, float(2 * np.sqrt(area / np.pi)), float(confidence), int(sure.sum()))
