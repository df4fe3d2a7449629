"""One image whose channels lie in a file each, as plate readers save them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from uda.errors import UserError
from uda.imaging.images import GREY, RGB, Source, Window
from uda.imaging.readers import open_source
from uda.io.reading import reading

ChannelFiles = tuple[tuple[str, Path], ...]  # each channel's name and file


class Joined(Source):
    def __init__(self, files: ChannelFiles, axes: str | None = None) -> None:
        self.channels = tuple(name for name, _ in files)
        self.parts = [(path, open_source(path, allow_stack=True, axes=axes)) for _, path in files]
        first_path, first = self.parts[0]
        for path, part in self.parts:
            if part.channels not in (GREY, RGB):
                raise UserError(f"{path} holds {len(part.channels)} channels. Leave {{channel}} out of --pattern.")
            if (part.levels[0], part.frames, part.depth) != (first.levels[0], first.frames, first.depth):
                raise UserError(f"{path} differs in size from {first_path.name}, so they are not one field's channels.")
        self.streams = all(part.streams for _, part in self.parts)
        self.levels = first.levels if all(part.levels == first.levels for _, part in self.parts) else first.levels[:1]
        self.pixel_size, self.bits = first.pixel_size, first.bits
        self.frames, self.depth, self.z_spacing = first.frames, first.depth, first.z_spacing

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        planes = []
        for path, part in (self.parts[channel] for channel in channels):
            with reading(path):
                pixels = part.plane(self.frame, self.z).read(level, window, range(len(part.channels)))
            planes.append(pixels.max(axis=2))  # a channel may have been saved in a false colour
        return np.moveaxis(np.stack(planes), 0, 2)
