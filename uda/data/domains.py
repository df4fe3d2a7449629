"""Datasets as the arrays that training draws from."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from uda.data.patches import Patch
from uda.datasets.fields import labels_of, raster_in
from uda.datasets.samples import Dataset, ImageSet, LabelReader, Sample
from uda.errors import UserError
from uda.imaging.calibration import Calibration, Given
from uda.imaging.images import Window, resize, resize_labels
from uda.imaging.rasters import Raster, open_raster
from uda.imaging.stacks import open_planes
from uda.imaging.tissue import stained
from uda.io.reading import reading as reading_file
from uda.objects.masks import median_diameter

CACHE_BYTES = 3 * 2**30
TILE, MOST_PLANES = 512, 24


@dataclass(frozen=True)
class Reading:
    """How one domain's files become model input."""

    given: Given
    invert: bool  # show fluorescence dark on light, as stained nuclei are
    zoom: float = 1.0
    pixel_size: float | None = None  # files that state another are rescaled to this
    square: int | None = None  # semantic models see each whole image at this size
    zoom_of: Callable[[Calibration], float] | None = None  # in place of `zoom` and `pixel_size`
    diameter: float = 0.0  # likewise: each labelled image is scaled to this median object

    def at(self, pixel_size: float | None) -> "Reading":
        """For a part of a dataset that has a pixel size of its own, where each image is scaled apart."""
        return (
            replace(self, given=replace(self.given, pixel_size=self.given.pixel_size or pixel_size))
            if self.zoom_of
            else self
        )

    def open(self, path: Path) -> tuple[Raster, float]:
        return (raster := open_raster(path, self.given)), self.zoom_for(path, raster)

    def zoom_for(self, path: Path, raster: Raster) -> float:
        if self.zoom_of:
            with reading_file(path):
                return self.zoom_of(raster.calibration)
        ratio = raster.pixel_size / self.pixel_size if raster.pixel_size and self.pixel_size else 1.0
        return self.zoom * (1.0 if abs(ratio - 1) < 0.05 else ratio)

    def shown(self, raster: Raster, pixels: np.ndarray) -> np.ndarray:
        pixels = resize(pixels, self.square, self.square) if self.square else pixels
        return pixels if self.invert else raster.calibration.light.as_seen(pixels)


class LabelledImages(Sequence[Patch]):
    """A labelled dataset, read when needed and kept in memory up to a budget."""

    def __init__(self, dataset: Dataset, reading: Reading, read_labels: LabelReader) -> None:
        self.samples, self.reading, self.read_labels = dataset.samples, reading, read_labels
        self._cache: dict[int, Patch] = {}
        self._first = {sample: index for index, sample in reversed(list(enumerate(self.samples)))}  # of its repeats
        self._cached_bytes = 0
        self._fields: dict[Path | None, list[int]] = defaultdict(list)
        for index, sample in enumerate(self.samples):
            self._fields[sample.image] += [index] if sample.field else []

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: Any) -> Any:
        index = self._first[self.samples[index]]
        if index in self._cache:
            return self._cache[index]
        path = self.samples[index].image
        assert path, "datasets are checked before they are loaded"
        whole, zoom = self.reading.open(path)
        patch = self._patch(self.samples[index], whole, zoom)
        # Opening a slide can cost more than all its labelled fields, so they are read together.
        for each in self._fields[path] or [index]:
            if self._cached_bytes < CACHE_BYTES and each not in self._cache:
                self._cache[each] = patch if each == index else self._patch(self.samples[each], whole, zoom)
                self._cached_bytes += 7 * self._cache[each].pixels.size // 3
        return patch

    def _patch(self, sample: Sample, whole: Raster, zoom: float) -> Patch:
        assert sample.image
        raster, window = raster_in(sample, whole), sample.field.window if sample.field else (0, 0, *whole.shape)
        labels = labels_of(sample, raster.shape, self.read_labels)
        if self.reading.diameter and labels.max() > 0:
            zoom = min(self.reading.diameter / median_diameter(labels), 4)
        pixels = self.reading.shown(raster, raster.whole(zoom))
        labels = resize_labels(labels.astype(np.int32), *pixels.shape[:2])
        return Patch(pixels, labels, place=(sample.image, window))


def load_unlabelled(images: ImageSet, reading: Reading, most_pixels: int) -> list[Patch]:
    """Whole images while they fit in `most_pixels`; beyond that, tiles of tissue drawn evenly from each file."""
    if images.parts:
        share = most_pixels // len(images.parts)
        return [patch for part in images.parts for patch in load_unlabelled(part, reading.at(part.pixel_size), share)]
    rng = np.random.default_rng(0)
    most_files = max(1, most_pixels // (reading.square or TILE // 2) ** 2)
    paths = [images.images[index] for index in rng.permutation(len(images.images))[:most_files]]
    patches: list[Patch] = []
    for remaining, path in zip(range(len(paths), 0, -1), paths, strict=True):
        share = most_pixels // remaining
        planes = open_planes(path, reading.given, int(np.clip(share // (TILE // 2) ** 2, 1, MOST_PLANES)))
        zoom = reading.zoom_for(path, planes[0])
        for raster in planes:
            parts = _parts(raster, zoom, reading, share // len(planes), rng)
            stains = raster.calibration.stains
            patches += [Patch(part, None, stains, (path, window)) for window, part in parts.items()]
            most_pixels -= sum(part.size // 3 for part in parts.values())
    if not patches:
        raise UserError(f"The images of {images.name} are blank. Give images or slides that show tissue.")
    return patches


def _parts(
    raster: Raster, zoom: float, reading: Reading, share: int, rng: np.random.Generator
) -> dict[Window, np.ndarray]:
    if reading.square or raster.shape[0] * raster.shape[1] * zoom**2 <= min(share, (4 * TILE) ** 2):
        parts = {(0, 0, *raster.shape): raster.whole(zoom)}
    else:
        parts = _tissue_tiles(raster, zoom, share, rng)
    return {
        window: reading.shown(raster, part) for window, part in parts.items() if reading.square or stained(part).any()
    }


def _tissue_tiles(raster: Raster, zoom: float, most_pixels: int, rng: np.random.Generator) -> dict[Window, np.ndarray]:
    side = min(round(min(TILE, max(most_pixels**0.5, TILE / 2)) / zoom), *raster.shape)
    rows, columns = (length // side for length in raster.shape)
    coverage = resize(stained(raster.overview).astype(np.float32), rows, columns).ravel()
    candidates = rng.permutation(np.flatnonzero(coverage >= min(0.3, coverage.max())))
    size = round(side * zoom)
    corners = [
        (int(index // columns * side), int(index % columns * side))
        for index in candidates[: max(1, most_pixels // size**2)]
    ]
    windows = [(top, left, top + side, left + side) for top, left in corners]
    return {window: raster.read(window, (size, size)).copy() for window in windows}
