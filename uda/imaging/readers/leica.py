"""LIF, by liffile. Each series is an image, and so is each tile of a scan that was not merged."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element

import numpy as np
from liffile import LifFile, LifImageABC

from uda.errors import UserError
from uda.imaging.images import LARGEST_UNSTREAMED_PIXELS, RGB, Source, Window, stated_pixel_size
from uda.imaging.readers.contents import channels_named, refuse_other_axes
from uda.imaging.readers.units import microns_in

DESCRIPTION = "Data/Image/ImageDescription"
AXES = {"1": "X", "2": "Y", "3": "Z", "4": "T", "5": "emission", "6": "rotation", "9": "excitation", "10": "M"}
RGB_TAGS = ["1", "2", "3"]


@dataclass(frozen=True)
class Axis:
    size: int = 1
    stride: int = 0  # in bytes
    spacing: float = 0.0  # µm, or 0 if it is no length


def _axes(image: LifImageABC) -> dict[str, Axis]:
    axes = dict.fromkeys("MTZYX", Axis())
    for each in image.xml_element.iterfind(f"{DESCRIPTION}/Dimensions/DimensionDescription"):
        size, number = int(each.attrib["NumberOfElements"]), each.attrib["DimID"]
        # The length runs from the first pixel's centre to the last one's.
        length = abs(float(each.get("Length") or 0)) * microns_in(each.get("Unit", ""))
        axes[AXES.get(number, f"number {number}")] = Axis(size, int(each.attrib["BytesInc"]), length / max(size - 1, 1))
    return axes


def _dyes(image: LifImageABC, channels: list[Element]) -> list[str]:
    """liffile also finds them in a confocal's settings, but its releases for Python 3.11 name none."""
    stated = [channel.findtext("ChannelProperty[Key='DyeName']/Value") or "" for channel in channels]
    return [name.removeprefix("Leica/") for name in image.coords.get("C", stated)]


def _tiles(file: LifFile) -> list[tuple[LifImageABC, int]]:
    return [(image, tile) for image in file.images for tile in range(_axes(image)["M"].size)]


def image_names(path: Path) -> list[str]:
    with LifFile(path) as file:
        return [image.path for image, _ in _tiles(file)]


class LeicaImage(Source):
    """Its pixels are mapped by the strides that the file states, since liffile reads no less than a plane."""

    def __init__(self, path: Path, index: int) -> None:
        with LifFile(path) as file:
            tiles = _tiles(file)
            (image, self.tile), self.siblings = tiles[index], len(tiles)
            axes = self.axes = _axes(image)
            if image.is_flim or min(axes["Y"].size, axes["X"].size) < 2:
                raise UserError(f"its series '{image.name}' is no image in x and y. Export the images as OME-TIFF.")
            refuse_other_axes({name: axis.size for name, axis in axes.items()}, "MTZYX")
            described = image.xml_element.findall(f"{DESCRIPTION}/Channels/ChannelDescription")
            described.sort(key=lambda channel: int(channel.attrib["BytesInc"]))
            if sorted(channel.attrib["ChannelTag"] for channel in described) == RGB_TAGS:
                described.sort(key=lambda channel: channel.attrib["ChannelTag"])
                self.channels = RGB
            else:
                self.channels = channels_named(_dyes(image, described))
            self.path, self.dtype, self.block = path, image.dtype, (image.memory_block.offset, image.memory_block.size)
        self.offsets = [int(channel.attrib["BytesInc"]) for channel in described]
        self.bits = int(described[0].attrib["Resolution"])
        self.levels, self.depth, self.frames = [(axes["Y"].size, axes["X"].size)], axes["Z"].size, axes["T"].size
        self.pixel_size = stated_pixel_size(axes["X"].spacing, axes["Y"].spacing)
        self.z_spacing = axes["Z"].spacing or None
        self.streams = axes["Y"].size * axes["X"].size > LARGEST_UNSTREAMED_PIXELS

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        (top, left, bottom, right), axes = window, self.axes
        content = np.memmap(self.path, np.uint8, "r", *self.block)
        start = self.tile * axes["M"].stride + self.frame * axes["T"].stride + self.z * axes["Z"].stride
        strides = (axes["Y"].stride, axes["X"].stride)
        planes = (np.ndarray(self.levels[0], self.dtype, content, start + self.offsets[c], strides) for c in channels)
        return np.dstack([plane[top:bottom, left:right] for plane in planes])


open_image = LeicaImage
