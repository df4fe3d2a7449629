"""A stack's labels as one hyperstack, which Fiji, TrackMate and napari open with its axes and spacing."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import tifffile

from uda.io.atomic import atomic_path
from uda.objects.labels import label_dtype
from uda.objects.nuclei import Nuclei, TileStore
from uda.objects.runs import Runs


@dataclass
class LabelStack:
    store: TileStore
    sizes: dict[str, int]  # along T, Z, Y and X
    largest_id: int = 0
    _filled: set[int] = field(default_factory=set)

    def add(self, frame: int, z: int, runs: Runs) -> None:
        """Their values are ids."""
        if len(runs):
            self._filled.add(index := frame * self.sizes["Z"] + z)
            self.store[index], self.largest_id = Nuclei(runs, np.ones(1)), max(self.largest_id, int(runs.value.max()))

    @property
    def axes(self) -> str:
        return "".join(axis for axis, size in self.sizes.items() if size > 1 or axis in "YX")

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.sizes[axis] for axis in self.axes)

    def planes(self, dtype: type) -> Iterator[np.ndarray]:
        for index in range(self.sizes["T"] * self.sizes["Z"]):
            yield (self.store[index].runs if index in self._filled else Runs.joined([])).paint(self.shape[-2:], dtype)

    def write(self, path: Path, pixel_size: float | None, z_spacing: float | None) -> None:
        """ImageJ has no integers of 32 bits, so more ids than 16 hold make it an OME-TIFF."""
        dtype = label_dtype(self.largest_id)
        about: dict[str, object] = {"axes": self.axes}
        if pixel_size and dtype is np.uint16:
            about |= {"unit": "um"} | ({"spacing": z_spacing} if z_spacing else {})
        elif pixel_size:
            about |= {
                f"PhysicalSize{axis}": size
                for axis, size in zip("XYZ", (pixel_size, pixel_size, z_spacing), strict=True)
                if size
            }
        with atomic_path(path) as partial:
            tifffile.imwrite(
                partial,
                self.planes(dtype),
                shape=self.shape,
                dtype=dtype,
                imagej=dtype is np.uint16,
                ome=dtype is not np.uint16,
                photometric="minisblack",
                resolution=(1 / pixel_size,) * 2 if pixel_size and dtype is np.uint16 else None,
                metadata=about,
                compression="zlib",
                compressionargs={"level": 1},
                maxworkers=1,
            )
