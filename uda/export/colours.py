"""What each nucleus is called and how it is coloured, wherever it is shown."""

from typing import NamedTuple

from uda.measure.scoring import Scoring
from uda.objects.overlays import GREEN


class Kind(NamedTuple):
    name: str
    colour: tuple[int, int, int]


# QuPath's own classes. The grades are brighter than there, so as to show on brown.
NEGATIVE, POSITIVE = Kind("Negative", (112, 112, 225)), Kind("Positive", (250, 62, 62))
GRADES = (NEGATIVE, Kind("1+", (255, 215, 0)), Kind("2+", (255, 140, 0)), Kind("3+", (255, 30, 30)))


def kinds_for(scoring: Scoring | None) -> tuple[Kind, ...]:
    """By grade. What is not IHC has no scoring."""
    return (Kind("Nucleus", GREEN),) if scoring is None else GRADES if scoring.is_graded else (NEGATIVE, POSITIVE)
