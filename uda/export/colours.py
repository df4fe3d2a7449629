"""What each nucleus is called and how it is coloured, wherever it is shown."""

from collections.abc import Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np

from uda.measure.scoring import Scoring
from uda.objects.overlays import GREEN

Colour = tuple[int, int, int]


class Kind(NamedTuple):
    name: str
    colour: Colour


# QuPath's own classes. The grades are brighter than there, so as to show on brown.
NEGATIVE, POSITIVE = Kind("Negative", (112, 112, 225)), Kind("Positive", (250, 62, 62))
GRADES = (NEGATIVE, Kind("1+", (255, 215, 0)), Kind("2+", (255, 140, 0)), Kind("3+", (255, 30, 30)))
NUCLEUS = Kind("Nucleus", GREEN)
SCORED_NAMES = {kind.name.casefold() for kind in (NUCLEUS, POSITIVE, *GRADES)}
# Classes whose names begin so have the colours that people expect. The others take the rest in turn.
USUAL_COLOURS = {("tum", "neo", "epi"): (255, 50, 50), ("lym", "imm", "inf"): (255, 225, 0), ("str", "spi"): GREEN}
OTHER_COLOURS = [(0, 200, 255), (255, 0, 255), (255, 150, 0), (70, 90, 255), (0, 255, 200), (170, 110, 255)]
PALEST = 0.35  # of its class's colour, in a negative nucleus


def kinds_for(scoring: Scoring | None, classes: Sequence[str] = ()) -> tuple[Kind, ...]:
    """By class, and within that by grade. What is not IHC has no scoring."""
    grades = (NUCLEUS,) if scoring is None else GRADES if scoring.is_graded else (NEGATIVE, POSITIVE)
    if not classes:
        return grades
    if scoring is None:
        return tuple(map(Kind, classes, _colours_of(classes)))
    return tuple(
        Kind(f"{name}: {grade.name}", _mixed(colour, strength))
        for name, colour in zip(classes, _colours_of(classes), strict=True)
        for grade, strength in zip(grades, np.linspace(PALEST, 1, len(grades)).tolist(), strict=True)
    )


def _colours_of(classes: Sequence[str]) -> list[Colour]:
    usual, others = dict(USUAL_COLOURS), cycle([*OTHER_COLOURS, *(_mixed(each, 0.5) for each in OTHER_COLOURS)])
    stems = (next((stems for stems in usual if name.casefold().startswith(stems)), None) for name in classes)
    return [usual.pop(each) if each else next(others) for each in stems]


def _mixed(colour: Colour, strength: float) -> Colour:
    red, green, blue = (round(255 + strength * (part - 255)) for part in colour)
    return red, green, blue
