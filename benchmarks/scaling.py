"""The other commands and the label readers, on a usual input and on one ten times as large."""

import json
import subprocess
import sys
import tempfile
from itertools import cycle
from pathlib import Path

import numpy as np
from pycocotools import mask as rle

from benchmarks.harness import Work
from benchmarks.inputs import kumar_image
from uda.datasets.folders import write_sample
from uda.datasets.named import find_dataset
from uda.io.atomic import write_bytes
from uda.objects.annotations.regions import Regions
from uda.objects.labels import read_labels

# DATA is a labelled dataset, and OUT a new folder.
COMMANDS = {
    "check": "data check DATA --sheet OUT/sheet.png",
    "evaluate": "evaluate DATA DATA",
    "inpaint": "inpaint DATA --output OUT",
    "synthesize": "synthesize --target DATA --output OUT SYNTHESIS.PATCHES COUNT",
    "trial": "train --target DATA --output OUT --schedule 0.02",
}
# For these, DATA has classified dots.
DOTTED_COMMANDS = {"teach": "train --classes DATA --output OUT", "dots": "evaluate DATA DATA/masks"}
COMMANDS |= DOTTED_COMMANDS
SPACING = 30


def command(name: str, count: int) -> Work:
    scratch = tempfile.TemporaryDirectory()
    (_write_dotted if name in DOTTED_COMMANDS else _write_outlined)(Path(scratch.name) / "data", count)

    def work() -> None:
        values = {"DATA": f"{scratch.name}/data", "OUT": tempfile.mkdtemp(dir=scratch.name), "COUNT": str(5 * count)}
        words = [values.get(head, head) + tail for word in COMMANDS[name].split() for head, tail in [_split(word)]]
        subprocess.run([sys.executable, "-m", "uda", *words], check=True, capture_output=True)

    return work


def _write_outlined(folder: Path, count: int) -> None:
    images = [kumar_image(index) for index in range(16)]
    for index in range(count):
        write_sample(folder, str(index), *(each[:512, :512] for each in images[index % 16]))


def _write_dotted(folder: Path, count: int) -> None:
    for index, sample in zip(range(count), cycle(find_dataset("m2c:train").samples)):
        for part, path in (("images", sample.image), ("masks", sample.mask)):
            assert path
            write_bytes(folder / part / f"{index}{path.suffix}", path.read_bytes())


def _split(word: str) -> tuple[str, str]:
    head, slash, tail = word.partition("/")
    return head, slash + tail


def _ring(x: float, y: float, radius: float, vertices: int) -> list:
    angles = np.linspace(0, 2 * np.pi, vertices)
    return np.c_[x + radius * np.cos(angles), y + radius * np.sin(angles)].round(2).tolist()


def reading(kind: str, columns: int, vertices: int = 30) -> Work:
    """A field of 50 × `columns` round objects, as "geojson", "rle" or "region"."""
    scratch, size = tempfile.TemporaryDirectory(), (50 * SPACING, columns * SPACING)
    centres = (np.argwhere(np.ones((columns, 50))) + 0.5) * SPACING
    rings = [_ring(x, y, 11, vertices) for x, y in centres]
    content: object = [{"type": "Polygon", "coordinates": [ring]} for ring in rings]
    if kind == "rle":
        masks = rle.frPyObjects([np.ravel(ring).tolist() for ring in rings], *size)
        content = {
            "images": [{"id": 1, "file_name": "a.png", "height": size[0], "width": size[1]}],
            "annotations": [
                {"image_id": 1, "segmentation": each | {"counts": each["counts"].decode()}} for each in masks
            ],
        }

    def work() -> None:
        path = Path(tempfile.mkdtemp(dir=scratch.name)) / "a.json"
        path.write_text(text)
        if kind != "region":
            read_labels(path, size)
            return
        regions = Regions(path)
        for left in range(0, size[1], 600):
            x, y = centres[(centres[:, 0] >= left) & (centres[:, 0] < left + 600)].T
            regions.contain(y, x)

    text = json.dumps(content)
    return work
