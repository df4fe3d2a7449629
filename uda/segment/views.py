"""The eight flips and quarter turns of a square."""

from typing import NamedTuple


class Orientation(NamedTuple):
    """The flips come first."""

    flip_x: bool = False
    flip_y: bool = False
    transpose: bool = False


# Ordered so that the first two, or four, differ as much as they can.
ORIENTATIONS = (
    Orientation(),
    Orientation(True, True),
    Orientation(True, False, True),
    Orientation(False, True, True),
    Orientation(True, False),
    Orientation(False, True),
    Orientation(False, False, True),
    Orientation(True, True, True),
)
