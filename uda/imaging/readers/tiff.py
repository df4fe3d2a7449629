"""TIFF in all its dialects, by tifffile: which images a file holds, and what their values mean."""

import logging
import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import skimage
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, TiffFile, TiffPageSeries

from uda.errors import UserError
from uda.imaging.images import GREY, LARGEST_UNSTREAMED_PIXELS, RGB, Source, Window, chosen, oriented
from uda.imaging.readers.contents import BESIDE_A_SLIDE
from uda.imaging.readers.tiff_metadata import channel_names, ome_pixels, pixel_size, z_spacing
from uda.imaging.readers.tiff_planes import Planes
from uda.imaging.readers.tiff_windows import WindowReader
from uda.io.reading import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS, check_size

GREYS = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
COLOURS = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.SEPARATED, PHOTOMETRIC.CIELAB)

logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # faults are raised, with the file's name


def open_tiff(path: Path, index: int, as_mask: bool, is_slide: bool, axes: str | None = None) -> Source:
    tiff = TiffFile(path)
    try:
        if not as_mask and _is_a_scanners(tiff):
            from uda.imaging.readers.slides import ScannerSlide

            tiff.close()
            return ScannerSlide(path)
        return Tiff(tiff, index, as_mask, is_slide, axes)
    except Exception:
        tiff.close()
        raise


def image_names(path: Path) -> list[str]:
    with TiffFile(path) as tiff:
        return [""] if _is_a_scanners(tiff) else [levels[0].name for levels in _pyramids(tiff)]


def _is_a_scanners(tiff: TiffFile) -> bool:
    """Whether only OpenSlide knows how its tiles lie, or where QuPath takes its origin to be."""
    page = tiff.pages.first
    if tiff.is_ome or page.samplesperpixel != 3 or page.dtype != np.uint8:
        return False
    if tiff.is_philips or tiff.is_bif or tiff.is_ndpi or tiff.is_scn or page.software.startswith("MedScan"):
        return True
    in_ycbcr = page.compression in (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
    return page.is_tiled and page.planarconfig == 1 and (in_ycbcr or not all(page.databytecounts))


def _size(series: TiffPageSeries) -> tuple[int, int]:
    return series.keyframe.imagelength, series.keyframe.imagewidth


def _depth(series: TiffPageSeries) -> int:
    return series.shape[series.axes.index("Z")] if "Z" in series.axes else 1


def _pyramids(tiff: TiffFile) -> list[list[TiffPageSeries]]:
    """Each image of the file, as its levels."""
    pyramids: list[list[TiffPageSeries]] = []
    for series in tiff.series:
        # tifffile names the pages of an SVS by their place, and converters leave out the thumbnail.
        is_beside = BESIDE_A_SLIDE.fullmatch(series.name) and not (series.kind == "svs" and series.keyframe.is_tiled)
        if pyramids and (is_beside or series.keyframe.is_mask):
            continue
        for level in series.levels:
            page, (height, width) = level.keyframe, _size(level)
            full = pyramids[-1][0] if pyramids else level
            step = _size(full)[1] / width
            is_marked = page.is_reduced or page.is_subifd
            fits = (
                step > 1.4
                and abs(_size(full)[0] / step - height) <= 2
                and level.axes == full.axes
                and _depth(level) == _depth(full)
            )
            if fits and (is_marked or page.is_tiled):
                pyramids[-1].append(level)
            elif not (pyramids and (is_marked or BESIDE_A_SLIDE.fullmatch(series.name))):
                pyramids.append([level])
    # Some cameras put a preview first.
    return [levels for levels in pyramids if not levels[0].keyframe.is_reduced] or pyramids


class Tiff(Source):
    def __init__(self, tiff: TiffFile, index: int, as_mask: bool, is_slide: bool, axes: str | None) -> None:
        weakref.finalize(self, tiff.close)
        pyramids = _pyramids(tiff)
        self.pyramid, self.siblings, self.as_mask = pyramids[index], len(pyramids), as_mask
        series = self.pyramid[0]
        page, ome = series.keyframe, ome_pixels(tiff, series)
        self.page, self.levels = page, [_size(level) for level in self.pyramid]
        self.orientation = int(page.tags.valueof("Orientation", 1))
        self.pixel_size = pixel_size(tiff, page, ome)
        self.bits = int(ome.get("SignificantBits", page.bitspersample))
        self.planes, self._lock = Planes(series, axes), threading.Lock()
        self.frames, self.depth, self.z_spacing = self.planes.frames, self.planes.depth, z_spacing(tiff, ome)
        self.channels = self._channels(tiff, series, ome)
        self.unnamed_planes = self.planes.are_unnamed or (self._is_four_planes(series) and "C" not in series.axes)
        pixel_count = page.imagelength * page.imagewidth
        is_large = is_slide or pixel_count > LARGEST_UNSTREAMED_PIXELS
        too_large = pixel_count > MAX_IMAGE_PIXELS or self._plane_bytes(series) > MAX_IMAGE_BYTES
        has_every_page = self.frames * self.depth == 1 or not (series.is_truncated or page.imagedepth > 1 or axes)
        self.streams = self.orientation == 1 and has_every_page and (too_large or (is_large and page.is_tiled))
        self.levels = [size[::-1] for size in self.levels] if self.orientation > 4 else self.levels
        self.windows = WindowReader(tiff, page)

    def _plane_bytes(self, series: TiffPageSeries) -> int:
        return series.nbytes // (self.frames * self.depth)

    def _is_four_planes(self, series: TiffPageSeries) -> bool:
        """Four planes saved with no word on what they are get tagged as RGBA."""
        is_planar_rgb = self.page.photometric == PHOTOMETRIC.RGB and self.page.planarconfig == 2
        return is_planar_rgb and series.kind == "shaped" and self.planes.channel_count == 4 and self.planes.has_colours

    def _channels(self, tiff: TiffFile, series: TiffPageSeries, ome: dict) -> tuple[str, ...]:
        page = self.page
        if page.photometric not in GREYS + COLOURS or page.dtype is None or page.dtype.kind not in "buif":
            kind = getattr(page.photometric, "name", page.photometric)
            raise UserError(
                f"its pixels are of a kind that is not read ({kind!s:.40}, {page.dtype}). Save it as RGB or grey."
            )
        count = self.planes.channel_count
        if page.photometric in COLOURS and self.planes.has_colours and not self._is_four_planes(series):
            return RGB
        if page.photometric in GREYS:
            count -= sum(extra != EXTRASAMPLE.UNSPECIFIED for extra in page.extrasamples)
        if count > 1:
            return channel_names(tiff, series, ome, count)
        return RGB if page.photometric == PHOTOMETRIC.PALETTE and not self.as_mask else GREY

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        series, is_colour = self.pyramid[level], self.channels == RGB
        if self.streams and (window != (0, 0, *self.levels[level]) or level):
            samples = self.planes.samples(series, self.frame, self.z)
            wanted = samples if is_colour else [samples[channel] for channel in channels]
            pixels = self._as_shown(self.windows.read(series, window, wanted))
            return chosen(pixels, channels) if is_colour else pixels
        check_size(*_size(series), self._plane_bytes(series))
        with self._lock:
            pixels = self.planes.read(series, self.frame, self.z)
        return chosen(oriented(self._as_shown(pixels), self.orientation), channels)

    def _as_shown(self, pixels: np.ndarray) -> np.ndarray:
        page, kind = self.page, self.page.photometric
        white = 1 if pixels.dtype.kind in "bf" else 2**page.bitspersample - 1
        if self.as_mask and kind in GREYS:
            return pixels
        if kind == PHOTOMETRIC.PALETTE and self.channels == RGB:
            return page.colormap.T[pixels[..., 0].astype(np.intp)]
        if kind == PHOTOMETRIC.MINISWHITE:
            return ~pixels if pixels.dtype.kind in "bi" else white - pixels
        if kind == PHOTOMETRIC.SEPARATED:
            light = 1 - pixels / np.float32(white)
            return light[..., :3] * light[..., 3:4] if light.shape[2] > 3 else light
        if kind == PHOTOMETRIC.YCBCR and page.compression not in tifffile.TIFF.IMAGE_COMPRESSIONS:
            return cv2.cvtColor(np.ascontiguousarray(pixels[..., [0, 2, 1]]), cv2.COLOR_YCrCb2RGB)
        if kind == PHOTOMETRIC.CIELAB:
            chroma = pixels[..., 1:3].astype(f"i{pixels.itemsize}") * np.float32(255 / white)
            return skimage.color.lab2rgb(np.dstack([pixels[..., :1] * np.float32(100 / white), chroma]))
        return pixels
