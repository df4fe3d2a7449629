"""How crowded each nucleus is, from centroid to centroid."""

import numpy as np

from uda.objects.nuclei import Mosaic

NEIGHBOURHOOD = 50  # µm
FIRST_SEARCH = 64  # px, where the pixel size is unknown
AT_ONCE = 48
NEAREST = "nearest_neighbour_px"


def search_radius(pixel_size: float | None) -> float:
    return NEIGHBOURHOOD / pixel_size if pixel_size else FIRST_SEARCH


def spacing_of(centres: np.ndarray, mosaic: Mosaic, pixel_size: float | None) -> dict[str, np.ndarray]:
    """Of (N, 2) centres of the mosaic's own. An image's only nucleus has no distance."""
    radius = search_radius(pixel_size)
    nearest, counts = _search(centres, mosaic, radius)
    while (lonely := nearest > radius).any() and radius < np.hypot(*mosaic.shape):
        radius *= 2
        nearest[lonely] = _search(centres[lonely], mosaic, radius)[0]
    nearest[np.isinf(nearest)] = np.nan
    if not pixel_size:
        return {NEAREST: nearest}
    return {NEAREST: nearest, "nearest_neighbour_um": nearest * pixel_size, f"neighbours_{NEIGHBOURHOOD}um": counts}


def _search(centres: np.ndarray, mosaic: Mosaic, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """A few at a time against a band of the others. A k-d tree takes longer to import than an image to segment."""
    nearest, counts = np.empty(len(centres)), np.empty(len(centres), np.int64)
    if not len(centres):
        return nearest, counts
    others = mosaic.centres_between(centres.min(axis=0) - radius, centres.max(axis=0) + radius)
    (y, x), order = others[np.argsort(others[:, 0])].T.copy(), np.argsort(centres[:, 0])
    for first in range(0, len(order), AT_ONCE):
        own = centres[part := order[first : first + AT_ONCE]]
        band = slice(*np.searchsorted(y, (own[0, 0] - radius - 1, own[-1, 0] + radius + 1)))
        squares = np.square(own[:, :1] - y[band])
        squares += np.square(own[:, 1:] - x[band])
        squares[np.arange(len(own)), squares.argmin(axis=1)] = np.inf  # itself
        nearest[part], counts[part] = np.sqrt(squares.min(axis=1)), (squares <= radius**2).sum(axis=1, dtype=np.int32)
    return nearest, counts
