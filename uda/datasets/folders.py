"""Writing dataset folders."""

from pathlib import Path

import numpy as np

from uda.imaging.images import write_picture
from uda.objects.labels import write_labels


def write_sample(folder: Path, name: str, pixels: np.ndarray, labels: np.ndarray | None) -> None:
    name = name.replace("/", "_")
    write_picture(folder / "images" / f"{name}.png", pixels)
    if labels is None:
        return
    if labels.max() < 2**16:
        write_picture(folder / "masks" / f"{name}.png", labels.clip(0).astype(np.uint16))
    else:
        write_labels(folder / "masks" / f"{name}.tif", labels)


def has_sample(folder: Path, name: str) -> bool:
    """The mask is written last, so a sample that has one is whole."""
    return (folder / "masks" / f"{name}.png").exists()
