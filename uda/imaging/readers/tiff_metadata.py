"""The pixel size, the z spacing and the channels' names that a TIFF states."""

import re

import tifffile
from tifffile import RESUNIT, TiffFile, TiffPage, TiffPageSeries

from uda.imaging.images import stated_pixel_size
from uda.imaging.readers.units import microns_in

TAG_UNITS = {RESUNIT.INCH: "in", RESUNIT.CENTIMETER: "cm", RESUNIT.MILLIMETER: "mm", RESUNIT.MICROMETER: "um"}


def _listed(value: list | dict) -> list:
    return value if isinstance(value, list) else [value]


def ome_pixels(tiff: TiffFile, series: TiffPageSeries) -> dict:
    if not tiff.is_ome:
        return {}
    images = _listed(tifffile.xml2dict(tiff.ome_metadata)["OME"]["Image"])
    index = next((index for index, each in enumerate(tiff.series) if each is series), 0)
    return images[min(index, len(images) - 1)]["Pixels"]


def pixel_size(tiff: TiffFile, page: TiffPage, ome: dict) -> float | None:
    if "PhysicalSizeX" in ome:
        sizes = (
            float(ome.get(f"PhysicalSize{axis}", 0)) * microns_in(ome.get(f"PhysicalSize{axis}Unit", "um"))
            for axis in "XY"
        )
        return stated_pixel_size(*sizes)
    if aperio := re.match(r"Aperio.*\|\s*MPP\s*=\s*([\d.]+)", page.description, re.DOTALL):
        return stated_pixel_size(float(aperio[1]))
    # Bio-Formats writes ImageJ's header with no unit, and leaves that to the tags.
    unit = microns_in(str((tiff.imagej_metadata or {}).get("unit") or TAG_UNITS.get(page.resolutionunit, "")))
    return stated_pixel_size(*(dots and unit / dots for dots in page.resolution))


def z_spacing(tiff: TiffFile, ome: dict) -> float | None:
    if "PhysicalSizeZ" in ome:
        return abs(float(ome["PhysicalSizeZ"])) * microns_in(ome.get("PhysicalSizeZUnit", "um")) or None
    stated = tiff.imagej_metadata or {}
    return abs(float(stated.get("spacing", 0))) * microns_in(str(stated.get("zunit") or stated.get("unit"))) or None


def channel_names(tiff: TiffFile, series: TiffPageSeries, ome: dict, count: int) -> tuple[str, ...]:
    names = [channel.get("Name") for channel in _listed(ome.get("Channel", []))]
    if tiff.is_imagej:
        names = [label.partition("\n")[0] for label in _listed(tiff.imagej_metadata.get("Labels", []))]
    if tiff.is_qpi:
        names = [tifffile.xml2dict(page.aspage().description).popitem()[1].get("Name") for page in series.pages]
    return tuple(str(name or index) for index, name in enumerate(names if len(names) == count else [None] * count))
