"""What the axes of a TIFF mean, and where in its pages each plane of a stack lies."""

import math

import numpy as np
from tifffile import TiffPageSeries

from uda.errors import UserError
from uda.imaging.readers.contents import refuse_other_axes
from uda.imaging.readers.tiff_windows import check_complete

MOST_CHANNELS = 1024
UNNAMED_AXES = "QI"


class Planes:
    """`roles` has one letter for each axis of the series: T, Z, C, Y or X, or a blank where it has no length."""

    def __init__(self, series: TiffPageSeries, axes: str | None = None) -> None:
        """`axes` overrule the names of those before Y, if it has any."""
        long = [(place, axis) for place, axis in enumerate(series.axes) if series.shape[place] > 1 or axis in "YX"]
        leading = [place for place, _ in long if place < series.axes.index("Y")]
        if axes and leading:
            if len(names := axes.partition("Y")[0]) != len(leading):
                shape = " × ".join(str(series.shape[place]) for place, _ in long)
                raise UserError(f"--axes {axes} does not fit its shape, which is {shape}.")
            long = [*zip(leading, names, strict=True), *long[len(leading) :]]
        self.has_colours = "S" in dict(long).values()
        roles = {place: axis for place, axis in long if axis in "TZYX"}
        others = [(place, axis) for place, axis in long if axis not in "TZYX"]
        self.are_unnamed = False
        # Samples are channels before any other axis is, and then the innermost.
        for place, axis in sorted(others, key=lambda each: (each[1] == "S", each[1] == "C", each[0]), reverse=True):
            if "C" not in roles.values() and series.shape[place] <= MOST_CHANNELS:
                roles[place], self.are_unnamed = "C", axis in UNNAMED_AXES
            elif axis in UNNAMED_AXES and (free := [role for role in "ZT" if role not in roles.values()]):
                roles[place] = free[0]
            else:
                refuse_other_axes({axis: series.shape[place]}, "")
        self.roles = [roles.get(place, "") for place in range(series.ndim)]
        sizes = dict(zip(self.roles, series.shape, strict=True))
        self.frames, self.depth, self.channel_count = (sizes.get(role, 1) for role in "TZC")

    def _selection(self, frame: int, z: int) -> tuple[slice, ...]:
        picked = {"T": slice(frame, frame + 1), "Z": slice(z, z + 1)}
        return tuple(picked.get(role, slice(None)) for role in self.roles)

    def samples(self, series: TiffPageSeries, frame: int, z: int) -> list[int]:
        """Where that plane's channels come among all the samples of the series."""
        shape = [1 if role in ("Y", "X") else size for role, size in zip(self.roles, series.shape, strict=True)]
        return np.arange(math.prod(shape)).reshape(shape)[self._selection(frame, z)].ravel().tolist()

    def read(self, series: TiffPageSeries, frame: int, z: int) -> np.ndarray:
        """(H, W, C), from only the pages that hold that plane."""
        selection = self._selection(frame, z)
        if self.frames * self.depth == 1:
            check_complete(series.pages)
            pixels = series.asarray(maxworkers=1)
        elif series.dataoffset is not None:  # beyond 4 GB, ImageJ lists only the first page
            kind, path = series.dtype.newbyteorder(series.parent.byteorder), series.keyframe.parent.filehandle.path
            pixels = np.array(np.memmap(path, kind, "r", series.dataoffset, series.shape)[selection], series.dtype)
        else:
            outer = next(n for n in range(series.ndim) if math.prod(series.shape[n:]) == series.keyframe.size)
            numbers = np.arange(math.prod(series.shape[:outer])).reshape(series.shape[:outer])[selection[:outer]]
            pages = [series.pages[number] for number in numbers.ravel().tolist()]
            check_complete(pages)
            pixels = np.stack([page.asarray(maxworkers=1) for page in pages])
            pixels = pixels.reshape(numbers.shape + series.shape[outer:])[(slice(None),) * outer + selection[outer:]]
        pixels = np.moveaxis(pixels, [self.roles.index("Y"), self.roles.index("X")], [0, 1])
        return pixels.reshape(series.keyframe.imagelength, series.keyframe.imagewidth, -1)
