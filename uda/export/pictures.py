"""Nuclei as images. A slide's are written a tile at a time."""

import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile

from uda.cores import available_cores
from uda.export.colours import Kind, kinds_for
from uda.imaging.images import LARGEST_UNSTREAMED_PIXELS, Window, resize
from uda.imaging.rasters import Raster
from uda.imaging.windows import Size, reduced
from uda.io.atomic import atomic_path
from uda.measure.cell_signal import BRIGHT, CellSignal
from uda.measure.tally import Tally
from uda.objects.labels import label_dtype, write_labels
from uda.objects.nuclei import Mosaic
from uda.objects.overlays import outlined

TIFF_TILE = 512
PYRAMID_STEP = 4
OVERLAY_SIDE = 4096
SIGNAL_COLOUR = (150, 0, 150)


def write_label_tiff(path: Path, mosaic: Mosaic, raster: Raster) -> None:
    (height, width), dtype = mosaic.shape, label_dtype(mosaic.largest_id)
    if not raster.streams and height * width <= LARGEST_UNSTREAMED_PIXELS:
        write_labels(path, mosaic.labels(dtype=dtype))
        return
    steps = [1]
    while max(height, width) > TIFF_TILE * steps[-1]:
        steps.append(steps[-1] * PYRAMID_STEP)
    about: dict[str, object] = {f"PhysicalSize{axis}": raster.pixel_size for axis in "XY" if raster.pixel_size}
    about["UUID"] = str(uuid.uuid5(uuid.NAMESPACE_OID, f"{mosaic.shape} {mosaic.count}"))  # else no two runs are alike
    with atomic_path(path) as partial, tifffile.TiffWriter(partial, bigtiff=True, ome=True) as tiff:
        for step in steps:
            level = (
                {"subifds": len(steps) - 1, "metadata": about} if step == 1 else {"subfiletype": 1, "metadata": None}
            )
            tiff.write(
                _label_tiles(mosaic, step, dtype),
                shape=(-(-height // step), -(-width // step)),
                dtype=dtype,
                tile=(TIFF_TILE, TIFF_TILE),
                compression="zlib",
                compressionargs={"level": 1},
                maxworkers=available_cores(),
                buffersize=2**25,
                **level,
            )


def _label_tiles(mosaic: Mosaic, step: int, dtype: type) -> Iterator[np.ndarray]:
    """The runs of a whole row of tiles are gathered at once, so that the store is read few times."""
    (height, width), side = mosaic.shape, TIFF_TILE * step
    for top in range(0, height, side):
        band = mosaic.runs_in((top, 0, top + side, width), step)
        for first in range(0, -(-width // step), 16 * TIFF_TILE):
            part = band.within((0, first, TIFF_TILE, first + 16 * TIFF_TILE)).shifted(0, -first)
            count = min(16, -(-(width - first * step) // side))
            yield from np.hsplit(part.paint((TIFF_TILE, count * TIFF_TILE), dtype), count)


@dataclass(frozen=True)
class Scene:
    """An image with all that was found in it."""

    tally: Tally
    cells: Mosaic | None
    signal: CellSignal | None  # that the cells' borders follow

    @property
    def kinds(self) -> tuple[Kind, ...]:
        return kinds_for(self.tally.scoring, self.tally.class_names)

    @property
    def palette(self) -> np.ndarray:
        return np.array([kind.colour for kind in self.kinds], np.uint8)

    def overlay(self) -> np.ndarray:
        shape = self.tally.raster.shape
        step = -(-max(shape) // OVERLAY_SIDE)
        return self._outlined(reduced(self._picture, shape, step), (0, 0, *shape), step)

    def tile(self, window: Window) -> np.ndarray:
        return self._outlined(self._picture(window), window, 1)

    def _picture(self, window: Window, size: Size | None = None) -> np.ndarray:
        picture = self.tally.raster.picture(window, size)
        if not self.signal:
            return picture
        # Its square root shows the dim fringe in which a cell ends.
        glow = np.sqrt(resize(self.signal.read(window, size), *picture.shape[:2]) / np.float32(BRIGHT))
        return cv2.add(picture, cv2.merge([cv2.convertScaleAbs(glow, alpha=part) for part in SIGNAL_COLOUR]))

    def _outlined(self, view: np.ndarray, window: Window, step: int) -> np.ndarray:
        """Each nucleus and cell in the colour of its class or grade."""
        tally, palette, cut = self.tally, self.palette, np.s_[: len(view), : view.shape[1]]
        for mosaic in filter(None, (self.cells, tally.mosaic)):
            labels, colours = mosaic.labels(window, step), np.broadcast_to(palette[0], view.shape)
            if len(palette) > 1:
                kinds = mosaic.runs_in(window, step, lambda tile: tally.kinds[tile] + 1).paint(labels.shape, np.uint8)
                colours = palette.take(kinds[cut] - 1, axis=0, mode="clip")
            view = outlined(view, labels[cut], colours, bold=step == 1 and mosaic is tally.mosaic)
        return view
