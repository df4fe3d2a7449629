"""Image files, by a list of what is understood. Each format has one reader, and the others are refused by name."""

import re
from importlib import import_module
from pathlib import Path

from uda.errors import UserError
from uda.imaging.images import Source, StoredImage
from uda.io.reading import MAX_SLIDE_SIDE, reading

PICTURE_SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".webp", ".jp2", ".gif"}
TIFF_SUFFIXES = {".tif", ".tiff", ".btf", ".tf8", ".tf2"}
SLIDE_TIFF_SUFFIXES = {".svs", ".qptiff"}
OPENSLIDE_SUFFIXES = {".ndpi", ".mrxs", ".scn", ".vms", ".vmu", ".bif", ".svslide", ".dcm"}
# Each of these modules has `open_image(path, index)` and `image_names(path)`.
MICROSCOPE_READERS = {".czi": "zeiss", ".nd2": "nikon", ".lif": "leica", ".zarr": "ome_zarr"}
MICROSCOPE_SUFFIXES = set(MICROSCOPE_READERS)
# Images of these kinds are not read, but neither are they passed over.
FOREIGN_SUFFIXES = {
    *(".vsi", ".isyntax", ".i2syntax", ".kfb", ".sdpc", ".tmap", ".ims", ".oib", ".oif", ".oir", ".lsm", ".zvi"),
    *(".dv", ".ics", ".stk", ".mcd", ".im3", ".heic", ".avif", ".jxl", ".psd", ".nii", ".nrrd", ".pgm", ".ppm"),
}
IMAGE_SUFFIXES = PICTURE_SUFFIXES | TIFF_SUFFIXES
CONTAINER_SUFFIXES = TIFF_SUFFIXES | MICROSCOPE_SUFFIXES  # their files may hold several images
RASTER_SUFFIXES = IMAGE_SUFFIXES | SLIDE_TIFF_SUFFIXES | OPENSLIDE_SUFFIXES | MICROSCOPE_SUFFIXES | FOREIGN_SUFFIXES
LATER_IMAGE = re.compile(r"(.*?)#([1-9]\d*)((?:\.ome)?\.\w+)", re.IGNORECASE | re.DOTALL)


def later_image(path: Path, number: int) -> Path:
    """The second image of `a.lif` goes by the name `a#2.lif`."""
    return path.with_name(re.sub(r"(?:\.ome)?\.\w+$", rf"#{number}\g<0>", path.name, count=1, flags=re.IGNORECASE))


def locate(path: Path) -> tuple[Path, int]:
    """The file that holds an image, and the image's index in it."""
    if (parts := LATER_IMAGE.fullmatch(path.name)) and not path.exists():
        return path.with_name(parts[1] + parts[3]), int(parts[2]) - 1
    return path, 0


def image_names(file: Path) -> list[str]:
    """What a file calls each of its images, if anything. None is opened, so one that is refused hides no other."""
    suffix = file.suffix.lower()
    if suffix not in CONTAINER_SUFFIXES:
        return [""]
    with reading(file):
        return import_module(f"{__name__}.{MICROSCOPE_READERS.get(suffix, 'tiff')}").image_names(file)


def open_source(path: Path, as_mask: bool = False, allow_stack: bool = False, axes: str | None = None) -> Source:
    """A mask gives its stored values, and any other image what a viewer shows. Readers load only when needed."""
    (file, index), suffix = locate(path), path.suffix.lower()
    source: Source
    with reading(path):
        file.stat()
        if suffix in PICTURE_SUFFIXES:
            from uda.imaging.readers.pictures import Picture

            source = Picture(file, as_mask)
        elif suffix in TIFF_SUFFIXES | SLIDE_TIFF_SUFFIXES:
            from uda.imaging.readers.tiff import open_tiff

            source = open_tiff(file, index, as_mask, suffix in SLIDE_TIFF_SUFFIXES, axes)
        elif suffix in OPENSLIDE_SUFFIXES:
            from uda.imaging.readers.slides import ScannerSlide

            source = ScannerSlide(file)
        elif suffix in MICROSCOPE_SUFFIXES:
            source = import_module(f"{__name__}.{MICROSCOPE_READERS[suffix]}").open_image(file, index)
        else:
            raise UserError(f"uda does not read {suffix or 'such'} files. Export it as OME-TIFF, from QuPath or Fiji.")
        if axes and suffix in MICROSCOPE_SUFFIXES:
            stated = {axis for axis, size in zip("TZ", (source.frames, source.depth), strict=True) if size > 1}
            if stated and stated != set(axes) & set("TZ"):
                raise UserError(
                    f"--axes {axes} is for TIFF, and this file states {''.join(sorted(stated))}. Leave it out."
                )
        height, width = source.levels[0]
        if not 0 < min(height, width) <= max(height, width) <= MAX_SLIDE_SIDE:
            raise UserError(f"{width}×{height} pixels is past the limit of 1 to {MAX_SLIDE_SIDE:,} a side.")
        if source.is_stack and not allow_stack:
            sizes = {"frames": source.frames, "z planes": source.depth}
            extent = " × ".join(f"{size} {name}" for name, size in sizes.items() if size > 1)
            raise UserError(f"it is a stack of {extent}. Save one plane or a projection, with the channels it needs.")
    return source


def read_stored(path: Path, as_mask: bool = False) -> StoredImage:
    source = open_source(path, as_mask)
    with reading(path):
        if as_mask and source.siblings > 1:
            raise UserError(f"it holds {source.siblings} images. Save the mask alone.")
        if as_mask and source.unnamed_planes:
            raise UserError(f"it holds {len(source.channels)} planes, as channels or a stack. Save the mask as one.")
        return source.whole()
