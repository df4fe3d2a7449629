"""Windows of a large TIFF, from only the tiles or strips that they touch.

A zarr store would do this too, but it takes longer to load than an image takes to segment, and brings its own threads.
"""

import threading
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from itertools import product

import numpy as np
from tifffile import PHOTOMETRIC, TiffFile, TiffPage, TiffPageSeries

from uda.errors import UserError
from uda.imaging.images import Window
from uda.io.reading import check_size

STRIP_CACHE_BYTES, TILE_CACHE_BYTES = 2**29, 2**26
CUT_OFF = "it holds fewer pixels than its header claims. Copy or export it again."


def _segment_shape(page: TiffPage) -> tuple[int, int]:
    if page.is_tiled:
        return page.tilelength, page.tilewidth
    return min(page.rowsperstrip, page.imagelength), page.imagewidth


def _grid(page: TiffPage) -> tuple[int, int]:
    height, width = _segment_shape(page)
    return -(-page.imagelength // height), -(-page.imagewidth // width)


def _decode(lock: threading.Lock, page: TiffPage, index: int) -> np.ndarray | None:
    key, file = page.keyframe, page.parent.filehandle
    if not page.databytecounts[index]:
        return None
    with lock:
        file.open()  # the other files of an OME-TIFF set are closed until now
        file.seek(page.dataoffsets[index])
        content = file.read(min(page.databytecounts[index], file.size))
    if len(content) < page.databytecounts[index]:
        raise UserError(CUT_OFF)
    return key.decode(content, index, jpegtables=page.jpegtables, jpegheader=key.jpegheader)[0]


def check_complete(pages: Iterable[TiffPage | None]) -> None:
    """tifffile would give zeros for the part of a file that is cut off."""
    for page in pages:
        if page is None or np.add(page.dataoffsets, page.databytecounts).max() > page.parent.filehandle.size:
            raise UserError(CUT_OFF)


class WindowReader:
    def __init__(self, tiff: TiffFile, page: TiffPage) -> None:
        self.tiff, self._lock = tiff, threading.Lock()
        (height, width), (rows, columns) = _segment_shape(page), _grid(page)
        strip_bytes = height * width * page.samplesperpixel * page.dtype.itemsize
        if not page.is_memmappable:
            check_size(height, width, strip_bytes)
        if len(page.dataoffsets) < rows * columns or (page.is_contiguous and page.nbytes > tiff.filehandle.size):
            check_size(page.imagelength, page.imagewidth)
            raise UserError(CUT_OFF)
        # A strip serves a whole row of windows, and a tile those that overlap on it, so they are kept.
        kept = (TILE_CACHE_BYTES if page.is_tiled else STRIP_CACHE_BYTES) // strip_bytes
        self._decode = lru_cache(kept)(partial(_decode, self._lock))

    def read(self, series: TiffPageSeries, window: Window, samples: Sequence[int]) -> np.ndarray:
        """(H, W, len(samples)), whether they lie side by side, in planes of one page, or in pages of their own.

        Samples are counted through all the pages of the series.
        """
        key = series.keyframe
        together = key.shaped[-1]
        if together > 1:
            with self._lock:
                page = series.pages[samples[0] // together]
            pixels, within = self._plane(page, 0, window), [sample % together for sample in samples]
            return pixels if within == list(range(together)) else pixels[..., within]
        with self._lock:
            places = [(series.pages[sample // key.shaped[0]], sample % key.shaped[0]) for sample in samples]
        return np.dstack([self._plane(page, plane, window) for page, plane in places])

    def _plane(self, page: TiffPage, plane: int, window: Window) -> np.ndarray:
        key, (top, left, bottom, right) = page.keyframe, window
        if key.is_memmappable:
            kind = key.dtype.newbyteorder(self.tiff.byteorder)
            mapped = np.memmap(page.parent.filehandle.path, kind, "r", page.dataoffsets[0], key.shaped)
            return np.array(mapped[plane, 0, top:bottom, left:right], key.dtype)
        (height, width), (rows, columns) = _segment_shape(key), _grid(key)
        unscanned = np.iinfo(key.dtype).max if key.photometric == PHOTOMETRIC.RGB and key.dtype.kind == "u" else 0
        pixels = np.full((bottom - top, right - left, key.shaped[-1]), unscanned, key.dtype)
        for row, column in product(
            range(top // height, -(-bottom // height)), range(left // width, -(-right // width))
        ):
            segment = self._decode(page, (plane * rows + row) * columns + column)
            if segment is not None:
                y, x = row * height - top, column * width - left
                part = segment[0, max(-y, 0) : len(pixels) - y, max(-x, 0) : pixels.shape[1] - x]
                pixels[max(y, 0) :, max(x, 0) :][: len(part), : part.shape[1]] = part
        return pixels
