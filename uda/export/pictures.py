"""Nuclei as images. A slide's are written a tile at a time."""

import uuid
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import tifffile

from uda.cores import available_cores
from uda.export.colours import kinds_for
from uda.imaging.images import LARGEST_UNSTREAMED_PIXELS, Window
from uda.imaging.rasters import Raster
from uda.io.atomic import atomic_path
from uda.measure.tally import Tally
from uda.objects.labels import label_dtype, write_labels
from uda.objects.nuclei import Mosaic
from uda.objects.overlays import outlined

TIFF_TILE = 512
PYRAMID_STEP = 4
OVERLAY_SIDE = 4096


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


def overlay_of(tally: Tally, cells: Mosaic | None) -> np.ndarray:
    shape = tally.raster.shape
    return with_outlines(
        tally.raster.thumbnail(OVERLAY_SIDE), tally, cells, (0, 0, *shape), -(-max(shape) // OVERLAY_SIDE)
    )


def with_outlines(view: np.ndarray, tally: Tally, cells: Mosaic | None, window: Window, step: int = 1) -> np.ndarray:
    """A picture of the window, with each nucleus and cell in the colour of its class or grade."""
    palette, cut = (
        np.array([kind.colour for kind in kinds_for(tally.scoring, tally.class_names)], np.uint8),
        np.s_[: len(view), : view.shape[1]],
    )
    for mosaic in filter(None, (cells, tally.mosaic)):
        labels, colours = mosaic.labels(window, step), np.broadcast_to(palette[0], view.shape)
        if len(palette) > 1:
            kinds = mosaic.runs_in(window, step, lambda tile: tally.kinds[tile] + 1).paint(labels.shape, np.uint8)
            colours = palette.take(kinds[cut] - 1, axis=0, mode="clip")
        view = outlined(view, labels[cut], colours, bold=step == 1 and mosaic is tally.mosaic)
    return view
