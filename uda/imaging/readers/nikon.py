"""ND2, by nd2. Each stage position is an image."""

import threading
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from nd2 import ND2File

from uda.imaging.images import LARGEST_UNSTREAMED_PIXELS, Source, Window, stated_pixel_size
from uda.imaging.readers.contents import channels_named, refuse_other_axes


def image_names(path: Path) -> list[str]:
    with ND2File(path) as file:
        points = [point for loop in file.experiment if loop.type == "XYPosLoop" for point in loop.parameters.points]
        names = dict(enumerate(point.name for point in points))
        return [names.get(index) or "" for index in range(file.sizes.get("P", 1))]


class NikonImage(Source):
    def __init__(self, path: Path, index: int) -> None:
        file = self.file = ND2File(path)
        weakref.finalize(self, file.close)
        sizes, stated, self._lock = file.sizes, file.attributes, threading.Lock()
        refuse_other_axes(sizes, "PTZCYXS")
        self.siblings, self.frames, self.depth = (sizes.get(axis, 1) for axis in "PTZ")
        self.position = range(self.siblings)[index]
        self.loops = {axis: size for axis, size in sizes.items() if axis in "PTZ"}
        height, width = sizes.get("Y", 1), sizes.get("X", 1)
        self.levels, self.bits = [(height, width)], stated.bitsPerComponentSignificant
        is_mapped = not file.is_legacy and stated.compressionType != "lossless"
        self.streams = is_mapped and height * width > LARGEST_UNSTREAMED_PIXELS

        described = file.metadata.channels or []
        if described:  # an axis that is not calibrated is stated as 1 µm
            volume = described[0].volume
            across, down, deep = np.multiply(volume.axesCalibration, volume.axesCalibrated).tolist()
            self.pixel_size, self.z_spacing = stated_pixel_size(across, down), deep or None
        self.in_colour, components = file.is_rgb, file.components_per_channel
        self.shape = (stated.channelCount or 1, height, width, components)
        count = self.shape[0] * (1 if self.in_colour else components)
        names = [each.channel.name for each in described]
        self.channels = channels_named(names if len(names) == count else [""] * count, self.in_colour)

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        (top, left, bottom, right), place = window, {"P": self.position, "T": self.frame, "Z": self.z}
        number = 0
        for axis, size in self.loops.items():
            number = number * size + place[axis]
        with self._lock:
            stored = self.file.read_frame(number).reshape(self.shape)[:, top:bottom, left:right]
        if self.in_colour:  # BGR, except in the old files of JPEG 2000
            stored = stored[..., :3] if self.file.is_legacy else stored[..., 2::-1]
        places = (divmod(channel, stored.shape[3]) for channel in channels)
        # Always a copy: a frame is a view of the file's map, which closes with the file.
        return np.dstack([stored[channel, ..., component] for channel, component in places])


open_image = NikonImage
