"""The sections of a z-stack's nuclei, plane by plane: found by a model, or given as labels."""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np

from uda.cores import ordered_map
from uda.imaging.rasters import Raster
from uda.imaging.stacks import Stack, denoised
from uda.measure.signals import mean_signals
from uda.objects.nuclei import Nuclei
from uda.objects.runs import Runs
from uda.objects.volumes import Sections
from uda.segment.instances import InstancePredictor
from uda.segment.scale import USUAL_DIAMETER, Scale

UNSURE = 0.6  # of the least score; such a section counts only as part of a surer nucleus
FEWEST_PLANES = 3  # across a nucleus, for neighbouring planes to show the same ones


def found_sections(
    predictor: InstancePredictor, stack: Stack, frame: int, scale: Scale, z_spacing: float | None, least_score: float
) -> Iterator[tuple[Nuclei, np.ndarray]]:
    """Each plane's, with their brightness."""
    size, is_grainy = stack.surveyed.pixel_size, stack.is_grainy
    is_coarse = size and z_spacing and scale.diameter and scale.diameter * size < FEWEST_PLANES * z_spacing
    # Enlarging its grain any more than the nuclei need would only hide them.
    zoom = min(scale.zoom, 0.9 * USUAL_DIAMETER / scale.diameter) if is_grainy and scale.diameter else scale.zoom
    plane = lru_cache(4)(lambda z: stack.plane(frame, z))

    def find(z: int) -> tuple[Nuclei, np.ndarray]:
        near = (plane(z if is_coarse else min(max(each, 0), stack.depth - 1)) for each in (z - 1, z, z + 1))
        nuclei = predictor.find_nuclei(denoised(*near) if is_grainy else plane(z), zoom, UNSURE * least_score).whole()
        return nuclei, _brightness(nuclei, plane(z))

    return ordered_map(find, range(stack.depth), predictor.threaded)


def add_given(sections: Sections, volume: Runs, depth: int, shape: tuple[int, int]) -> np.ndarray:
    """Those of labelled planes that lie one below the other. Returns each section's id."""
    owners = []
    for top in range(0, depth * shape[0], shape[0]):
        runs, ids = volume.within((top, 0, top + shape[0], shape[1])).shifted(-top, 0).renumbered()
        sections.add(Nuclei(runs, np.ones(len(ids))), np.ones(len(ids)))
        owners.append(ids)
    return np.concatenate(owners)


def _brightness(nuclei: Nuclei, raster: Raster) -> np.ndarray:
    """Or, in transmitted light, their stains."""
    if not len(nuclei):
        return np.empty(0)
    signals, light = mean_signals(nuclei, replace(raster, markers=())), raster.calibration.light
    return signals["intensity"] - light.clear[0] if light.fluorescent else np.sum(list(signals.values()), axis=0)
