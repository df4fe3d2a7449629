"""A table with a row for each nucleus."""

import cv2
import numpy as np
import pandas as pd

from uda.io.nuclei import Nuclei, Nucleus

LENGTHS = ("x", "y", "perimeter", "major_axis", "minor_axis")


def _raw(nucleus: Nucleus) -> tuple[float, ...]:
    mask = nucleus.mask.view(np.uint8)
    moments = cv2.moments(mask, binaryImage=True)
    area = moments["m00"]
    contour = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0][0]
    # Steps between border pixels overstate a curve by 5%, and run half a pixel inside it.
    perimeter = 0.948 * cv2.arcLength(contour, closed=True) + np.pi
    x, y = nucleus.left + moments["m10"] / area + 0.5, nucleus.top + moments["m01"] / area + 0.5
    spread = (moments[name] / area for name in ("mu20", "mu02", "mu11"))
    return x, y, area, perimeter, *spread, nucleus.intensity, nucleus.score


def measure(nuclei: Nuclei, image: str, fluorescent: bool) -> pd.DataFrame:
    """Columns in µm are there only if the pixel size is known."""
    raw: np.ndarray = np.fromiter(map(_raw, nuclei.items), np.dtype((float, 9)), len(nuclei))
    x, y, area, perimeter, xx, yy, xy, intensity, score = raw.T
    middle, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    major, minor = 4 * np.sqrt(middle + half_gap), 4 * np.sqrt(np.maximum(middle - half_gap, 0))
    lengths = dict(zip(LENGTHS, (x, y, perimeter, major, minor), strict=True))
    table = {"image": image, "id": np.arange(1, len(nuclei) + 1), "area_px": area}
    table |= {f"{name}_px": value for name, value in lengths.items()}
    if size := nuclei.pixel_size:
        table |= {"area_um2": area * size**2} | {f"{name}_um": value * size for name, value in lengths.items()}
    table |= {
        "eccentricity": np.sqrt(1 - (minor / np.maximum(major, 1e-9)) ** 2),
        "circularity": np.minimum(4 * np.pi * area / perimeter**2, 1),
        "intensity" if fluorescent else "haematoxylin": intensity,
        "score": score,
    }
    return pd.DataFrame(table).round(4)
