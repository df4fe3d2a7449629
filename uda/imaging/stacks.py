"""Z-stacks and time series: one calibration for all their planes, which are read one at a time."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from uda.errors import UserError
from uda.imaging import survey
from uda.imaging.calibration import Given
from uda.imaging.images import GREY, RGB, Source, StoredImage, Window, chosen
from uda.imaging.light import Light, fluorescent_light
from uda.imaging.rasters import Raster, array_raster, raster_of
from uda.imaging.readers import open_source
from uda.imaging.readers.contents import checked_axes
from uda.imaging.stains import FLUORESCENCE
from uda.imaging.windows import Planes, Windows, spread_over, window_at

Z_MODES = VOLUME, MAX, EACH = "volume", "max", "each"
LOOKED_AT, SURVEYED, SURVEYED_SIDE = 18, 6, 640  # planes; those of them with most detail; and how much of each
MOST_GRAIN, GRAIN_BLUR = 0.09, 0.7  # a camera's pictures of nuclei have 0.03 to 0.05; px


class ArraySource(Source):
    """Of anything that is indexed as a NumPy array is, so that a lazy one is read a plane at a time."""

    def __init__(self, array: Any, axes: str) -> None:
        if len(axes := checked_axes(axes)) != len(array.shape) or 0 in array.shape:
            raise UserError(f"axes is {axes}, but the array has the shape {tuple(array.shape)}.")
        self.array, self.axes, sizes = array, axes, dict(zip(axes, array.shape, strict=True))
        self.frames, self.depth, count = (sizes.get(axis, 1) for axis in "TZC")
        self.levels = [(sizes["Y"], sizes["X"])]
        self.channels = GREY if count == 1 else RGB if count == 3 and axes[-1] == "C" else tuple(map(str, range(count)))

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        place, left = {"T": self.frame, "Z": self.z}, [axis for axis in self.axes if axis in "CYX"]
        pixels = np.asarray(self.array[tuple(place.get(axis, slice(None)) for axis in self.axes)])
        return chosen(np.atleast_3d(pixels.transpose([left.index(axis) for axis in "YXC" if axis in left])), channels)


class _Combined(Source):
    """One plane that is made of several."""

    def __init__(self, parts: Sequence[Source], combine: Callable[[Any], np.ndarray]) -> None:
        self.parts, self.combine = parts, combine
        for name in ("channels", "levels", "pixel_size", "bits", "streams"):
            setattr(self, name, getattr(parts[0], name))

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        return self.combine(part.read(level, window, channels) for part in self.parts)


class Stack:
    def __init__(self, source: Source, path: Path | None, given: Given, is_projected: bool = False) -> None:
        self.source, self.path, self.frames, self.depth = source, path, source.frames, source.depth
        self._project: Callable | None = None
        self._lights: dict[int, Light] = {}  # by frame
        self.surveyed = self._calibrated(given)
        if is_projected and self.depth > 1:
            # In transmitted light it is the darkest plane that shows a nucleus.
            self._project, self.depth = np.maximum if self.surveyed.calibration.light.fluorescent else np.minimum, 1
            self.surveyed = self._calibrated(given)

    def _windows(self, frame: int, z: int) -> Windows:
        if not (project := self._project):
            return Windows(self.source.plane(frame, z), self.path)
        parts = [self.source.plane(frame, each) for each in range(self.source.depth)]
        return Windows(_Combined(parts, lambda planes: reduce(project, planes)), self.path)

    def places(self, most: int) -> list[tuple[int, int]]:
        """Frames and planes from all over it. The golden ratio keeps the two out of step."""
        count = self.frames * self.depth
        if count <= most or 1 in (self.frames, self.depth):
            return [divmod(index, self.depth) for index in spread_over(count, most)]
        return [(index * self.frames // most, int((0.5 + 0.618 * index) % 1 * self.depth)) for index in range(most)]

    def _calibrated(self, given: Given) -> Raster:
        windows = self._windows(0, 0)
        sheet = self._sheet(self.places(LOOKED_AT), range(len(windows.channels)))
        stored = StoredImage(sheet, windows.channels, windows.pixel_size, windows.bits, windows.unnamed_planes)
        return raster_of(Windows(stored, self.path), given)

    def _sheet(self, places: Iterable[tuple[int, int]], channels: Sequence[int]) -> np.ndarray:
        """The busiest of those planes side by side, so that an empty one is not stretched into noise."""
        crops = []
        for place in places:
            planes = Planes(self._windows(*place), channels)
            crops.append(planes.read(window_at(planes.shape, _busy_place(planes), (SURVEYED_SIDE,) * 2)).copy())
        if len(crops) == 1:
            return crops[0]
        spreads = np.array(
            [[cv2.blur(plane.astype(np.float32), (3, 3)).std() for plane in cv2.split(crop)] for crop in crops]
        )
        busiest = np.sort(np.argsort(-(spreads / (spreads.max(axis=0) + 1e-9)).sum(axis=1))[:SURVEYED])
        rows = np.array_split(busiest, 2 - len(busiest) % 2)
        return np.vstack([np.hstack([crops[index] for index in row]) for row in rows])

    def _light_of(self, frame: int) -> Light:
        """The film's, unless that frame has bleached or flared so far that its range would hide its nuclei."""
        if self.frames == 1 or not (usual := self.surveyed.calibration.light).fluorescent:
            return self.surveyed.calibration.light
        places = ((frame, z) for z in spread_over(self.depth, LOOKED_AT))
        plane = self._sheet(places, self.surveyed.planes.channels)[..., 0]
        own = fluorescent_light(plane, np.ones(plane.shape, bool), is_empty=False)
        if max(abs(own.clear[0] - usual.clear[0]), abs(own.full - usual.full)) < (usual.full - usual.clear[0]) / 2:
            return usual
        return array_raster(plane, Given(modality=FLUORESCENCE)).calibration.light

    @cached_property
    def is_grainy(self) -> bool:
        """Whether so few photons were caught that a pixel of a nucleus is typically far off its neighbours' mean."""
        if not (light := self.surveyed.calibration.light).fluorescent:
            return False
        signal = self.surveyed.planes.read((0, 0, *self.surveyed.shape))[..., 0] - np.float32(light.clear[0])
        lit = (smooth := cv2.blur(signal, (3, 3))) > (light.full - light.clear[0]) / 4
        return bool(lit.any() and np.median(np.abs(signal[lit] / smooth[lit] - 1)) > MOST_GRAIN)

    def plane(self, frame: int, z: int) -> Raster:
        if frame not in self._lights:
            self._lights[frame] = self._light_of(frame)
        calibration = replace(self.surveyed.calibration, light=self._lights[frame], excluded=np.zeros((1, 1), bool))
        planes = Planes(self._windows(frame, z), self.surveyed.planes.channels)
        return Raster(planes, calibration, self.surveyed.markers)


def _busy_place(planes: Planes) -> tuple[int, int]:
    if max(planes.shape) <= SURVEYED_SIDE:
        return 0, 0
    grey = reduce(np.add, cv2.split(planes.overview.astype(np.float32)))
    return survey.busy_places(grey, np.ones(grey.shape, bool), planes.shape, 3)[0]


class _Denoised(Windows):
    """A plane blurred, and blended with its neighbours, which share its nuclei and not its noise."""

    def __init__(self, rasters: Sequence[Raster]) -> None:
        vars(self).update(vars(rasters[1].planes.windows))
        self.rasters = rasters

    def read(self, window: Window, channels: Sequence[int], size: tuple[int, int] | None = None) -> np.ndarray:
        before, own, after = (each.planes.windows.read(window, channels, size) for each in self.rasters)
        blend = cv2.addWeighted(cv2.add(before, after, dtype=cv2.CV_32F), 0.3, own, 0.4, 0, dtype=cv2.CV_32F)
        return np.atleast_3d(cv2.GaussianBlur(blend, (0, 0), GRAIN_BLUR))


def denoised(before: Raster, own: Raster, after: Raster) -> Raster:
    """A square root evens out shot noise, and shows the dim nuclei of deep planes. It also widens them a little."""
    calibration = replace(own.calibration, light=replace(own.calibration.light, is_rooted=True))
    return Raster(Planes(_Denoised([before, own, after]), own.planes.channels), calibration)


def open_planes(path: Path, given: Given, most: int) -> list[Raster]:
    """An image; or up to so many planes of a stack, from all over it."""
    if not (source := open_source(path, allow_stack=True)).is_stack:
        return [raster_of(Windows(source, path), given)]
    stack = Stack(source, path, given)
    return [stack.plane(*place) for place in stack.places(most)]
