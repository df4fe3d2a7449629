"""CZI, by pylibCZIrw. Each scene is an image, and a mosaic is put together only where it is read."""

import weakref
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
from defusedxml import ElementTree
from pylibCZIrw.czi import CziReader, open_czi

from uda.imaging.images import LARGEST_UNSTREAMED_PIXELS, Source, Window, chosen, stated_pixel_size
from uda.imaging.readers.contents import channels_named, refuse_other_axes

IMAGE = "Metadata/Information/Image"
SMALLEST_LEVEL_SIDE = 512
# What is not stored in a pyramid is reduced by skipping pixels, which serves for an overview only.
FIRST_UNSTORED_STEP = 8


@dataclass
class Scene:
    """What its subblocks say. The metadata gives only the sizes of the whole file."""

    tiles: list[Window] = field(default_factory=list)
    indices: dict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    stored_steps: set[int] = field(default_factory=set)


def _scenes(file: CziReader) -> list[tuple[int | None, Scene]]:
    scenes: dict[int | None, Scene] = defaultdict(Scene)

    def note(_: int, block: Any) -> bool:
        place, box = block.coordinate.to_dict(), block.logicalRect
        scene = scenes[place.pop("S", None)]
        if (step := round(box.w / block.physicalSize.w)) > 1:
            scene.stored_steps.add(step)
        else:
            scene.tiles.append((box.y, box.x, box.y + box.h, box.x + box.w))
            for axis, index in place.items():
                scene.indices[axis].add(index)
        return True

    file.enumerate_subblocks(note)
    return sorted((each for each in scenes.items() if each[1].tiles), key=lambda each: each[0] or 0)


def _metadata(file: CziReader) -> Element:
    return ElementTree.fromstring(file.raw_metadata)


def image_names(path: Path) -> list[str]:
    with open_czi(str(path)) as file:
        listed = _metadata(file).iterfind(f"{IMAGE}/Dimensions/S/Scenes/Scene")
        names = {scene.get("Index"): scene.get("Name", "") for scene in listed}
        return [names.get(str(number), "") for number, _ in _scenes(file)]


def _steps(stored: set[int], longest_side: int) -> list[int]:
    """ZEN reduces each level by 2 or by 3."""
    factor = min(stored, default=2)
    steps, step = [1], factor if stored else FIRST_UNSTORED_STEP
    while longest_side // step >= SMALLEST_LEVEL_SIDE:
        steps.append(step)
        step *= factor
    return steps


class ZeissImage(Source):
    def __init__(self, path: Path, index: int) -> None:
        self.file = CziReader(str(path))
        weakref.finalize(self, self.file.close)
        scenes, metadata = _scenes(self.file), _metadata(self.file)
        (self.scene, scene), self.siblings = scenes[index], len(scenes)
        refuse_other_axes({axis: len(indices) for axis, indices in scene.indices.items()}, "CZT")
        self.indices = {axis: sorted(scene.indices[axis]) or [0] for axis in "CZT"}
        self.depth, self.frames = len(self.indices["Z"]), len(self.indices["T"])

        self.top, self.left = np.min(scene.tiles, axis=0)[:2].tolist()
        height, width = (np.max(scene.tiles, axis=0)[2:] - (self.top, self.left)).tolist()
        self.streams = height * width > LARGEST_UNSTREAMED_PIXELS
        self.steps = _steps(scene.stored_steps, max(height, width)) if self.streams else [1]
        self.levels = [(max(1, height // step), max(1, width // step)) for step in self.steps]

        across, down, deep = (
            1e6 * float(metadata.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value") or 0)
            for axis in "XYZ"
        )
        self.pixel_size, self.z_spacing = stated_pixel_size(across, down), abs(deep) or None
        self.bits = int(metadata.findtext(f"{IMAGE}/ComponentBitCount") or 0) or None

        listed = dict(enumerate(metadata.iterfind(f"{IMAGE}/Dimensions/Channels/Channel")))
        described = [listed.get(channel, Element("Channel")) for channel in self.indices["C"]]
        kinds = [self.file.get_channel_pixel_type(channel) for channel in self.indices["C"]]
        self.in_colour = any(kind.startswith("Bgr") for kind in kinds)
        self.channels = channels_named([channel.get("Name") for channel in described], self.in_colour)
        self.unscanned = self._glass(kinds[0]) if len(kinds) == 1 and self._is_brightfield(described[0]) else 0.0

    def _is_brightfield(self, channel: Element) -> bool:
        contrast, light = channel.findtext("ContrastMethod"), channel.findtext("IlluminationType")
        if contrast:
            return contrast == "Brightfield"
        return light == "Transmitted" if light else self.in_colour

    def _glass(self, kind: str) -> float:
        """As a share of the type's range, which a camera of 12 bits does not fill."""
        return min(1.0, (2**self.bits - 1) / 65_535) if self.bits and kind in ("Gray16", "Bgr48") else 1.0

    def read(self, level: int, window: Window, channels: Sequence[int]) -> np.ndarray:
        if not self.in_colour:
            return np.dstack([self._channel(level, window, channel) for channel in channels])
        parts = [self._channel(level, window, channel) for channel in range(len(self.indices["C"]))]
        in_rgb = [np.broadcast_to(part, (*part.shape[:2], 3))[..., ::-1] for part in parts]  # Zeiss stores BGR
        return chosen(np.dstack(in_rgb), channels)

    def _channel(self, level: int, window: Window, channel: int) -> np.ndarray:
        (top, left, bottom, right), step = window, self.steps[level]
        spare = int(step % 3 == 0)  # a third is rounded, and the library would give one pixel too few
        size = ((right - left) * step + spare, (bottom - top) * step + spare)
        place = {"C": channel, "T": self.frame, "Z": self.z}
        return self.file.read(
            roi=(self.left + left * step, self.top + top * step, *size),
            plane={axis: self.indices[axis][index] for axis, index in place.items()},
            scene=self.scene,
            zoom=1 / step,
            background_pixel=(self.unscanned,) * 3,
        )


open_image = ZeissImage
