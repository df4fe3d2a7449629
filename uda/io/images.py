"""Image files as arrays of their stored values."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
import tifffile
from PIL import Image, ImageOps

from uda.errors import UserError
from uda.io.atomic import atomic_path
from uda.io.reading import check_size, reading

TIFF_SUFFIXES = {".tif", ".tiff", ".btf", ".tf8"}
IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", *TIFF_SUFFIXES}
RGB = ("red", "green", "blue")
MICRONS = {"nm": 1e-3, "µm": 1.0, "um": 1.0, "micron": 1.0, "\\u00B5m": 1.0, "mm": 1e3, "cm": 1e4}
# Screens and printers (72 to 2,400 dpi) all give pixels coarser than this.
COARSEST_PIXEL_SIZE = 8.0

Image.MAX_IMAGE_PIXELS = None  # check_size applies this package's limit, with a clearer message


@dataclass(frozen=True)
class StoredImage:
    pixels: np.ndarray  # (H, W, C)
    channels: tuple[str, ...]
    pixel_size: float | None = None  # µm


def from_array(array: np.ndarray, pixel_size: float | None = None) -> StoredImage:
    """Take (H, W) or (H, W, C) as an image. Three or four channels are RGB or RGBA."""
    if array.ndim not in (2, 3) or 0 in array.shape or (array.ndim == 3 and array.shape[2] > 4):
        raise UserError(f"An image must have the shape (H, W) or (H, W, 3), not {array.shape}.")
    pixels = np.atleast_3d(array)
    if pixels.shape[2] >= 3:
        return StoredImage(pixels[..., :3], RGB, pixel_size)
    return StoredImage(pixels[..., :1], ("grey",), pixel_size)


def read_stored(path: Path, palette_as_ids: bool = False) -> StoredImage:
    with reading(path):
        if path.suffix.lower() in TIFF_SUFFIXES:
            return _read_tiff(path, palette_as_ids)
        with Image.open(path, formats=["PNG", "JPEG", "BMP", "TIFF"]) as file:
            check_size(file.height, file.width)
            image = ImageOps.exif_transpose(file)
        if image.mode in ("CMYK", "YCbCr") or (image.mode == "P" and not palette_as_ids):
            image = image.convert("RGBA")
        return from_array(np.asarray(image))


def _read_tiff(path: Path, palette_as_ids: bool) -> StoredImage:
    with tifffile.TiffFile(path) as tiff:
        series, page = tiff.series[0], tiff.pages.first
        check_size(page.imagelength, page.imagewidth, series.nbytes)
        planes = {axis: size for axis, size in zip(series.axes, series.shape, strict=True) if axis not in "YX"}
        planes = {axis: size for axis, size in planes.items() if size > 1}
        if len(planes) > 1 or planes.keys() & set("ZT"):
            raise UserError(f"it is a stack (axes {series.axes}). Save one plane or a projection.")
        pixels = np.moveaxis(series.asarray(), [series.axes.index("Y"), series.axes.index("X")], [0, 1])
        pixels = pixels.reshape(*pixels.shape[:2], -1)
        pixel_size = tiff_pixel_size(tiff)
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and not palette_as_ids:
            pixels = page.colormap.T[pixels[..., 0]]
        elif page.photometric == tifffile.PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu":
            pixels = ~pixels
        if not planes or ("S" in planes and planes["S"] <= 4):
            return from_array(pixels, pixel_size)
        named = [channel.get("Name") for channel in _ome_pixels(tiff).get("Channel", [])]
        if len(named) != pixels.shape[2]:
            named = [None] * pixels.shape[2]
        return StoredImage(pixels, tuple(str(name or i) for i, name in enumerate(named)), pixel_size)


def _ome_pixels(tiff: tifffile.TiffFile) -> dict:
    if not tiff.is_ome:
        return {}
    images = tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"]
    pixels = (images[0] if isinstance(images, list) else images)["Pixels"]
    channels = pixels.get("Channel", [])
    return {**pixels, "Channel": channels if isinstance(channels, list) else [channels]}


def tiff_pixel_size(tiff: tifffile.TiffFile) -> float | None:
    page, ome = tiff.pages.first, _ome_pixels(tiff)
    if "PhysicalSizeX" in ome:
        size = float(ome["PhysicalSizeX"]) * MICRONS.get(ome.get("PhysicalSizeXUnit", "µm"), 0)
    elif tiff.is_imagej:
        size = MICRONS.get(tiff.imagej_metadata.get("unit"), 0) / (page.resolution[0] or np.inf)
    else:
        unit = {tifffile.RESUNIT.INCH: 25_400, tifffile.RESUNIT.CENTIMETER: 10_000}.get(page.resolutionunit, 0)
        size = unit / (page.resolution[0] or np.inf)
    return plausible_pixel_size(size)


def plausible_pixel_size(microns: float) -> float | None:
    return float(microns) if 0 < microns <= COARSEST_PIXEL_SIZE else None


def write_picture(path: Path, pixels: np.ndarray) -> None:
    """Write grey or RGB pixels in the format that the suffix names."""
    with atomic_path(path) as partial:
        Image.fromarray(pixels).save(partial, compress_level=1)


def resize(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    method = cv2.INTER_AREA if height < pixels.shape[0] else cv2.INTER_CUBIC
    return cv2.resize(pixels, (width, height), interpolation=method)


def resize_labels(labels: np.ndarray, height: int, width: int) -> np.ndarray:
    return cv2.resize(labels, (width, height), interpolation=cv2.INTER_NEAREST_EXACT)
