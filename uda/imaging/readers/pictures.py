"""PNG, JPEG and their like, by Pillow."""

from collections.abc import Sequence
from pathlib import Path

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from uda.errors import UserError
from uda.imaging.images import GREY, RGB, Source, Window, chosen, oriented, stated_pixel_size

FORMATS = ["PNG", "JPEG", "BMP", "WEBP", "JPEG2000", "GIF", "TIFF"]
GREY_MODES = ("1", "L", "LA", "I", "I;16", "I;16B", "F")
PNG_DEPTH_AT = 24
INCH = 25_400

Image.MAX_IMAGE_PIXELS = None  # check_size applies this package's limit, with a clearer message


class Picture(Source):
    def __init__(self, path: Path, as_mask: bool) -> None:
        self.path = path
        with Image.open(path, formats=FORMATS) as file:
            if file.format != "MPO" and getattr(file, "n_frames", 1) > 1:  # a camera's further frames are previews
                raise UserError("it holds several frames. Save each as a file of its own.")
            # Pillow would decode a whole PNG to look for EXIF behind its pixels.
            exif = file.getexif() if file.format != "PNG" or "exif" in file.info else Image.Exif()
            self.orientation = exif.get(ExifTags.Base.Orientation, 1) if file.format != "TIFF" else 1
            self.levels = [file.size if self.orientation in (5, 6, 7, 8) else file.size[::-1]]
            self.channels = GREY if file.mode in GREY_MODES or (as_mask and file.mode == "P") else RGB
            self.pixel_size = stated_pixel_size(*(dots and INCH / dots for dots in file.info.get("dpi", [0])))

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        with Image.open(self.path, formats=FORMATS) as file:
            if file.format == "PNG" and self.channels == RGB and (content := self.path.read_bytes())[PNG_DEPTH_AT] > 8:
                pixels = imagecodecs.png_decode(content)  # Pillow keeps only 8 bits of a colour
                pixels = pixels if pixels.shape[2] > 2 else pixels[..., [0, 0, 0]]
            else:
                is_plain = self.channels == GREY or file.mode in ("RGB", "RGBA")
                pixels = np.atleast_3d(np.asarray(file if is_plain else file.convert("RGBA")))
        return chosen(oriented(pixels, self.orientation if self.orientation in range(9) else 1), channels)
