"""CZI, ND2, LIF and OME-Zarr, by bioio."""

import threading
from collections.abc import Sequence
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from uda.errors import UserError
from uda.io.images import GREY, LARGEST_UNSTREAMED_PIXELS, RGB, Source, chosen, stated_pixel_size
from uda.io.readers.tiff_metadata import microns_in
from uda.io.runs import Window

PLUGINS = {".czi": "bioio_czi", ".nd2": "bioio_nd2", ".lif": "bioio_lif", ".zarr": "bioio_ome_zarr"}


class MicroscopeImage(Source):
    def __init__(self, path: Path, index: int) -> None:
        self.suffix, self._lock = path.suffix.lower(), threading.Lock()
        if not (find_spec("bioio") and find_spec(PLUGINS[self.suffix])):
            raise UserError(f'{self.suffix} files need `pip install ".[formats]"`, run in a clone of uda.')
        from bioio import BioImage

        image = self.image = BioImage(path, reader=import_module(PLUGINS[self.suffix]).Reader)
        image.set_scene(index)
        self.siblings, sizes = len(image.scenes), dict(image.dims.items())
        planes = [axis for axis, size in sizes.items() if axis not in "YX" and size > 1]
        if planes not in ([], ["C"], ["S"]):
            raise UserError(f"it is a stack (axes {''.join(planes)}YX). Save one plane or a projection.")
        if planes == ["S"] and self.suffix == ".nd2":
            raise UserError("the order of a colour ND2's channels is not known. Export it as TIFF.")
        names = tuple(map(str, image.channel_names))
        names = names if len(names) == sizes["C"] else tuple(map(str, range(sizes["C"])))
        self.channels = RGB if planes == ["S"] else names if planes else GREY
        unit = microns_in(str(image.dimension_properties.X.unit or "um"))
        self.pixel_size = stated_pixel_size(*((size or 0) * unit for size in image.physical_pixel_sizes[:0:-1]))
        self.streams = self.suffix in (".czi", ".zarr") and sizes["Y"] * sizes["X"] > LARGEST_UNSTREAMED_PIXELS
        self.levels = []
        for level in image.resolution_levels if self.streams else (0,):
            image.set_resolution_level(level)
            self.levels.append((image.dims.Y, image.dims.X))

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        (top, left, bottom, right), is_colour = window, "S" in self.image.dims.order
        part = {"Y": slice(top, bottom), "X": slice(left, right)} | ({} if is_colour else {"C": list(channels)})
        order = "YXS" if is_colour else "YXC"
        with self._lock:
            if level != self.image.current_resolution_level:
                self.image.set_resolution_level(level)
            if self.suffix == ".zarr":
                pixels = self.image.get_image_dask_data(order, **part).compute(scheduler="synchronous")
            else:
                pixels = self.image.get_image_data(order, **part)
        if not is_colour:
            return pixels
        return chosen(pixels[..., 2::-1] if self.suffix == ".czi" else pixels, channels)  # Zeiss stores BGR
