"""Inputs for the benchmarks, made from the training images of Kumar and BBBC039."""

from functools import cache
from pathlib import Path

import numpy as np
import tifffile
from imagecodecs import jpeg_encode

from uda.datasets.named import find_dataset, root_folder
from uda.imaging.images import resize
from uda.imaging.readers import read_stored
from uda.objects.labels import read_labels

TILE = 240


def kumar_image(index: int = 1) -> tuple[np.ndarray, np.ndarray]:
    sample = find_dataset("kumar:train").samples[index]
    assert sample.image and sample.mask
    return read_stored(sample.image).pixels, read_labels(sample.mask)


def glowing_planes(depth: int, counts_a_photon: int = 1) -> np.ndarray:
    """A z-stack of 512² px: BBBC039's fields in turn, each fading in and out over ten planes."""
    samples, rng = find_dataset("bbbc039:train").samples, np.random.default_rng(0)
    fields = [read_stored(each.image).pixels[:512, :512, 0] for each in samples[: -(-depth // 10)] if each.image]
    glow = (fields[z // 10] * np.sin((z % 10 + 0.5) * np.pi / 10) for z in range(depth))
    return np.array([(100 + counts_a_photon * rng.poisson(each / counts_a_photon)).astype(np.uint16) for each in glow])


def scored_pair(across: int, down: int) -> list[np.ndarray]:
    """A real truth and a real, imperfect prediction, repeated."""
    mosaics = []
    for side in ("truth", "pred"):
        labels = read_labels(root_folder("metrics", None) / side / "kumar_0.png")
        copies = [np.where(labels, labels + index * labels.max(), 0) for index in range(across * down)]
        mosaics.append(np.block([copies[row * across : (row + 1) * across] for row in range(down)]))
    return mosaics


def write_slide(path: Path, side: int) -> None:
    """A JPEG pyramid at 40× that is all tissue: the sixteen images, over and over."""
    images = [kumar_image(index)[0][: 4 * TILE, : 4 * TILE] for index in range(16)]
    period = np.vstack([np.hstack(images[first : first + 4]) for first in range(0, 16, 4)])

    @cache
    def tile(step: int, row: int, column: int) -> bytes:
        level = resize(period, len(period) // step, len(period) // step)
        return jpeg_encode(level[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE], level=80)

    with tifffile.TiffWriter(path, bigtiff=True) as tiff:
        for step in (1, 4, 16):
            count, repeat = -(-side // step // TILE), 16 // step
            tiff.write(
                (tile(step, row % repeat, column % repeat) for row in range(count) for column in range(count)),
                shape=(side // step, side // step, 3),
                dtype=np.uint8,
                tile=(TILE, TILE),
                compression="jpeg",
                subfiletype=int(step > 1),
                description="Aperio Image Library\n|MPP = 0.25",
                metadata=None,
            )
