"""OME-Zarr, by zarr: one image, the series that bioformats2raw writes, or the fields of a plate."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from defusedxml import ElementTree
from zarr.storage import LocalStore

from uda.errors import UserError
from uda.imaging.images import LARGEST_UNSTREAMED_PIXELS, Source, Window, stated_pixel_size
from uda.imaging.readers.contents import BESIDE_A_SLIDE, channels_named, refuse_other_axes
from uda.imaging.readers.units import microns_in
from uda.io.listing import entries

# A store names its own codecs. Others could run its code, as pickle does, or import a plug-in.
CODECS = {
    *("blosc", "zlib", "gzip", "zstd", "lz4", "bz2", "lzma", "delta", "shuffle"),
    *("bytes", "transpose", "sharding_indexed", "crc32c"),
}
AXIS_OF_TYPE = {"channel": "c", "time": "t"}


@dataclass(frozen=True)
class Multiscale:
    folder: Path
    stated: dict
    name: str
    channel_names: list[str | None]
    bits: int | None


def _attributes(folder: Path) -> dict | None:
    """None for what is no group."""
    if (folder / "zarr.json").exists():
        node = json.loads((folder / "zarr.json").read_bytes())
        attributes = node.get("attributes", {})
        return attributes.get("ome", attributes) if node["node_type"] == "group" else None
    if (folder / ".zarray").exists():
        return None
    return json.loads((folder / ".zattrs").read_bytes()) if (folder / ".zattrs").exists() else {}


def _in_counting_order(folder: Path) -> list[str]:
    return [part.zfill(12) if part.isdecimal() else part for part in re.split(r"(\d+)", folder.name)]


def _image_groups(folder: Path) -> Iterator[tuple[Path, dict]]:
    attributes = _attributes(folder)
    if attributes and "multiscales" in attributes:
        yield folder, attributes
    elif attributes is not None:
        for part in sorted(entries(folder), key=_in_counting_order):
            if part.is_dir() and not part.is_symlink() and part.name != "labels":
                yield from _image_groups(part)


def _ome_images(store: Path) -> dict[Path, Any]:
    """The OME-XML that bioformats2raw leaves, by the folder of each image."""
    if not (store / "OME/METADATA.ome.xml").exists():
        return {}
    images = ElementTree.parse(store / "OME/METADATA.ome.xml").findall("{*}Image")
    series = (_attributes(store / "OME") or {}).get("series") or range(len(images))
    return {store / str(folder): image for folder, image in zip(series, images, strict=False)}


def _multiscales(store: Path) -> list[Multiscale]:
    if not store.is_dir():
        raise UserError("an OME-Zarr is a folder, and this is a file. Unpack it.")
    found: dict[Path, Multiscale] = {}
    ome_images = _ome_images(store)
    for folder, attributes in _image_groups(store):
        name, bits = "", None
        channels = [channel.get("label") for channel in attributes.get("omero", {}).get("channels", [])]
        if (ome := ome_images.get(folder)) is not None:
            name, bits = ome.get("Name"), int(ome.find("{*}Pixels").get("SignificantBits", 0)) or None
            channels = channels or [channel.get("Name") for channel in ome.iterfind("{*}Pixels/{*}Channel")]
        for stated in attributes["multiscales"]:  # several may be pyramids of the same pixels
            image = Multiscale(folder, stated, name or stated.get("name") or folder.name, channels, bits)
            found.setdefault(folder / stated["datasets"][0]["path"], image)
    if not found:
        raise UserError("it is no OME-Zarr image, since no group in it has `multiscales`. Export it as OME-Zarr.")
    first, *others = found.values()
    return [first, *(image for image in others if not BESIDE_A_SLIDE.fullmatch(image.name))]


def image_names(path: Path) -> list[str]:
    return [image.name for image in _multiscales(path)]


def _codec_names(stated: dict) -> Iterator[str]:
    for key in ("filters", "compressor", "codecs", "index_codecs"):
        listed = stated.get(key) or []
        for codec in listed if isinstance(listed, list) else [listed]:
            codec = {"name": codec} if isinstance(codec, str) else codec
            yield from (str(codec[field]).removeprefix("numcodecs.") for field in ("id", "name") if field in codec)
            yield from _codec_names(codec.get("configuration", {}))


def _open_array(group: Path, name: str) -> zarr.Array:
    folder = group / name
    if ".." in Path(name).parts or not folder.is_relative_to(group):
        raise UserError(f"its level '{name}' lies outside it. Export it again.")
    is_version_3 = (folder / "zarr.json").exists()
    header = folder / ("zarr.json" if is_version_3 else ".zarray")
    if not header.exists():
        raise UserError(f"its level '{name}' is missing. Copy the whole folder again.")
    if others := set(_codec_names(json.loads(header.read_bytes()))) - CODECS:
        raise UserError(f"its codec is not read ({', '.join(sorted(others))}). Export it with Blosc, Zstd or zlib.")
    array = zarr.open_array(LocalStore(folder, read_only=True), mode="r", zarr_format=3 if is_version_3 else 2)
    if array.dtype.kind not in "buif":
        raise UserError(f"its pixels are of a kind that is not read ({array.dtype}). Save it as integers or floats.")
    return array


class ZarrImage(Source):
    def __init__(self, path: Path, index: int) -> None:
        images = _multiscales(path)
        image, self.siblings = images[index], len(images)
        datasets = image.stated["datasets"]
        # Before version 0.4 an axis was only a name, and before 0.3 there were always these five.
        axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in image.stated.get("axes", "tczyx")]
        self.axes = [AXIS_OF_TYPE.get(axis.get("type", ""), axis["name"].lower()) for axis in axes]
        arrays = [_open_array(image.folder, dataset["path"]) for dataset in datasets]
        sizes = [dict(zip(self.axes, array.shape, strict=True)) for array in arrays]
        refuse_other_axes(sizes[0], "tczyx")
        self.frames, count, self.depth = (sizes[0].get(axis, 1) for axis in "tcz")
        # A level that is reduced in z too does not hold every plane.
        kept = [level for level, size in enumerate(sizes) if size.get("z", 1) == self.depth]
        self.arrays = [arrays[level] for level in kept]
        self.levels = [(sizes[level]["y"], sizes[level]["x"]) for level in kept]
        self.streams = sizes[0]["y"] * sizes[0]["x"] > LARGEST_UNSTREAMED_PIXELS
        self.channels = channels_named(image.channel_names if len(image.channel_names) == count else [""] * count)
        self.bits = image.bits

        steps = [step for owner in (datasets[0], image.stated) for step in owner.get("coordinateTransformations", [])]
        if scales := [step["scale"] for step in steps if "scale" in step]:
            lengths = np.prod(scales, axis=0) * [microns_in(axis.get("unit") or "") for axis in axes]
            microns = dict(zip(self.axes, lengths.tolist(), strict=True))
            self.pixel_size, self.z_spacing = stated_pixel_size(microns["x"], microns["y"]), microns.get("z") or None

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        top, left, bottom, right = window
        place = {"t": self.frame, "z": self.z, "c": list(channels), "y": slice(top, bottom), "x": slice(left, right)}
        selection: Any = tuple(place.get(axis, 0) for axis in self.axes)
        pixels, left_over = np.asarray(self.arrays[level].oindex[selection]), [a for a in self.axes if a in set("cyx")]
        pixels = np.atleast_3d(pixels.transpose([left_over.index(axis) for axis in "yxc" if axis in left_over]))
        return pixels.astype(pixels.dtype.newbyteorder("="), copy=False)  # bioformats2raw writes big-endian


open_image = ZarrImage
