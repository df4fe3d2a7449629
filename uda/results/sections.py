"""The sections of a z-stack's nuclei, plane by plane: found by a model, or given as labels."""

import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from uda.console import track
from uda.cores import ordered_map
from uda.imaging.rasters import Raster
from uda.imaging.stacks import Stack, denoised
from uda.measure.signals import mean_signals
from uda.objects.nuclei import Nuclei, TileStore
from uda.objects.runs import Runs
from uda.objects.volumes import Sections, join, usual_size
from uda.segment.decoding import STRIDE
from uda.segment.dense import DenseBackend
from uda.segment.instances import InstancePredictor
from uda.segment.scale import USUAL_DIAMETER, Scale
from uda.segment.side_views import SideViews
from uda.segment.volume_decoding import VotedVolume

UNSURE = 0.6  # of the least score; such a section counts only as part of a surer nucleus
GRAZED = 0.75  # of both thresholds; in shot noise, a view that grazes a nucleus does not see it
FEWEST_PLANES = 3  # across a nucleus, for neighbouring planes to show the same ones
# For slices along z to show whole nuclei, the usual one spans so many planes, and at most this share of the stack.
FEWEST_FOR_SIDE_VIEWS, MOST_OF_STACK = 6, 0.7
SIDE_VIEW_WIDTH = 25  # px, of a nucleus at its widest
LARGEST_FOR_SIDE_VIEWS = 2560**2  # px of a plane as the model sees it, since a slab is held whole


@dataclass
class VolumeFinder:
    predictor: InstancePredictor
    stack: Stack
    frame: int
    scale: Scale
    z_spacing: float | None
    least_score: float
    title: str

    def __post_init__(self) -> None:
        size, diameter, self.zoom = self.stack.surveyed.pixel_size, self.scale.diameter, self.scale.zoom
        self._is_coarse = size and self.z_spacing and diameter and diameter * size < FEWEST_PLANES * self.z_spacing
        if self.stack.is_grainy and diameter:  # enlarging its grain any more than the nuclei need would only hide them
            self.zoom = min(self.zoom, USUAL_DIAMETER / diameter)
        self._plane = lru_cache(4)(lambda z: self.stack.plane(self.frame, z))

    def find(self, store: TileStore) -> tuple[Sections, np.ndarray]:
        """Its sections, and each one's nucleus. Joined planes tell how far to stretch the views from the side."""
        sections, planes = Sections(store), range(self.stack.depth)
        found = ordered_map(self._in_plane, planes, self.predictor.threaded)
        for _, (nuclei, brightness) in zip(track(planes, self.title), found, strict=True):
            sections.add(nuclei, brightness)
        owners, shape = join(sections.table(), self.least_score), self._plane(0).shape
        if not (owners.any() and (views := self._side_views(*usual_size(sections.table(), owners)))):
            return sections, owners
        least_odds = self.predictor.card.mask_threshold * GRAZED
        with tempfile.TemporaryFile() as file:
            maps = (each for _, each in zip(track(range(views.layers), self.title), views.maps(), strict=True))
            volume = VotedVolume(maps, views.layers, least_odds, GRAZED * self.least_score, file)
            return labelled_sections(store, volume.planes(self.stack.depth, shape), volume.scores)

    def _shown(self, z: int) -> Raster:
        if not self.stack.is_grainy:
            return self._plane(z)
        near = (z if self._is_coarse else min(max(each, 0), self.stack.depth - 1) for each in (z - 1, z, z + 1))
        return denoised(*map(self._plane, near))

    def _in_plane(self, z: int) -> tuple[Nuclei, np.ndarray]:
        nuclei = self.predictor.find_nuclei(self._shown(z), self.zoom, UNSURE * self.least_score).whole()
        return nuclei, _brightness(nuclei, self._plane(z))

    def _side_views(self, height: float, width: float) -> SideViews | None:
        """Only for a grainy stack: single planes of a clean one give finer outlines.

        A microscope blurs most along z, so the nuclei's own height and width tell the stretch, and not the spacing.
        """
        backend, depth, shape = self.predictor.backend, self.stack.depth, self._plane(0).shape
        zoom = min(self.zoom, SIDE_VIEW_WIDTH / width)  # steadier than the survey, whose planes graze most nuclei
        rows, columns = (STRIDE * max(1, round(side * zoom / STRIDE)) for side in shape)
        if not (
            isinstance(backend, DenseBackend)
            and self.predictor.card.invert_fluorescence
            and self.stack.is_grainy
            and FEWEST_FOR_SIDE_VIEWS <= height <= MOST_OF_STACK * depth
            and rows * columns <= LARGEST_FOR_SIDE_VIEWS
        ):
            return None

        def read(z: int) -> np.ndarray:
            return np.ascontiguousarray(self._shown(z).read((0, 0, *shape), (rows, columns))[..., 0])

        return SideViews(backend.network, read, depth, max(1, round(depth / height * width * zoom / STRIDE)))


def labelled_sections(
    store: TileStore, planes: Iterable[Runs], scores: np.ndarray | None = None
) -> tuple[Sections, np.ndarray]:
    """Of planes whose values are ids, and each section's id. Any `scores` are those of the ids from 1."""
    sections, owners = Sections(store), []
    for runs, ids in map(Runs.renumbered, planes):
        sections.add(Nuclei(runs, np.ones(len(ids)) if scores is None else scores[ids - 1]), np.ones(len(ids)))
        owners.append(ids)
    return sections, np.concatenate(owners)


def _brightness(nuclei: Nuclei, raster: Raster) -> np.ndarray:
    """Or, in transmitted light, their stains."""
    if not len(nuclei):
        return np.empty(0)
    signals, light = mean_signals(nuclei, replace(raster, markers=())), raster.calibration.light
    return signals["intensity"] - light.clear[0] if light.fluorescent else np.sum(list(signals.values()), axis=0)
