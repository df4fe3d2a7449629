"""The uneven background that a lens and a lamp give to a field of fluorescence."""

import numpy as np

PATCH = 16  # samples along a side, whose darkest shows the background if anything does
ROUNDS, WEIGHT_ABOVE = 12, 0.002  # of a patch that is brighter than the fit, since cells may cover it
FEWEST_PATCHES = 6  # along each side


def shading_of(
    samples: np.ndarray, rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]
) -> tuple[np.ndarray, np.ndarray]:
    """What it adds to each row and to each column of an image: two parabolas, which make a ramp or a vignette.

    `samples` are the image's smoothed values at those rows and columns, and 0 where it was not scanned.
    """
    height, width = (side // PATCH for side in samples.shape)
    floors = samples[: height * PATCH, : width * PATCH].reshape(height, PATCH, width, PATCH).min(axis=(1, 3))
    y, x = np.nonzero(floors > 0)
    if min(len(set(y.tolist())), len(set(x.tolist()))) < FEWEST_PATCHES:
        return np.zeros(shape[0]), np.zeros(shape[1])
    floors, weights = floors[y, x], np.ones((len(y), 1))
    down, right = (
        at[each * PATCH + PATCH // 2] / side for at, each, side in zip((rows, columns), (y, x), shape, strict=True)
    )
    powers = np.column_stack([down**2, down, right**2, right, np.ones(len(y))])
    for _ in range(ROUNDS):
        terms = np.linalg.lstsq(powers.T @ (weights * powers), floors @ (weights * powers))[0]
        weights = np.where(floors > powers @ terms, WEIGHT_ABOVE, 1)[:, None]
    parts = [
        np.polyval([*pair, 0], np.linspace(0, 1, side))
        for pair, side in zip(terms[:4].reshape(2, 2), shape, strict=True)
    ]
    # Optics change the background by no more than it has. A steeper fit has climbed onto a sheet of cells.
    share = min(1, floors.min() / max(sum(map(np.ptp, parts)), 1e-9))
    return share * (parts[0] - parts[0].min()), share * (parts[1] - parts[1].min())
