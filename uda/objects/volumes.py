"""Joining the sections that a stack's planes show into nuclei in 3D."""

from dataclasses import dataclass

import numpy as np

from uda.objects.nuclei import Nuclei, TileStore
from uda.objects.runs import Runs

LEAST_SHARED = 0.5  # of the smaller of two sections that are one nucleus's
WAIST = 0.9  # of the lesser of the peaks above and below it, in width × brightness
GLARE = 0.15  # of a nucleus's brightest section; a dimmer one is its light, out of focus
LEAST_HEIGHT = 0.25  # of a usual nucleus's; a flatter one is a fragment


@dataclass(frozen=True)
class Section:
    """Arrays with an entry for each section, plane after plane."""

    z: np.ndarray
    area: np.ndarray
    y: np.ndarray
    x: np.ndarray
    score: np.ndarray
    brightness: np.ndarray  # above the background
    below: np.ndarray  # the section of the plane before that it goes on from, or -1


class Sections:
    """Their outlines lie in a store, so memory holds only a few numbers for each."""

    def __init__(self, store: TileStore) -> None:
        self.store, self._parts, self._firsts = store, list[Section](), [0]
        self._last = Nuclei(Runs.joined([]), np.empty(0))

    def add(self, nuclei: Nuclei, brightness: np.ndarray) -> None:
        """The next plane's."""
        z, below = len(self._parts), _links(self._last, nuclei)
        below[below >= 0] += self._firsts[-2] if z else 0
        self._parts.append(
            Section(np.full(len(nuclei), z), nuclei.area, *nuclei.centre, nuclei.score, brightness, below)
        )
        self._firsts.append(self._firsts[-1] + len(nuclei))
        self._last = nuclei
        if len(nuclei):
            self.store[z] = nuclei

    def table(self) -> Section:
        return Section(*(np.concatenate([vars(part)[name] for part in self._parts]) for name in Section.__match_args__))

    def runs(self, z: int, owners: np.ndarray) -> Runs:
        """A plane's, with the ids that `owners` gives to all sections."""
        if self._firsts[z] == self._firsts[z + 1]:
            return Runs.joined([])
        runs = self.store[z].runs
        return runs.with_values(owners[self._firsts[z] + runs.value - 1])


def _links(before: Nuclei, after: Nuclei) -> np.ndarray:
    """For each of `after`, its partner's index, or -1. Those that overlap best are paired first."""
    mine, other = after.runs.meetings(before.runs)
    own, theirs = after.runs[mine], before.runs[other]
    pairs, index = np.unique((own.value - 1) * (len(before) + 1) + theirs.value - 1, return_inverse=True)
    shared = np.bincount(index, np.minimum(own.stop, theirs.stop) - np.maximum(own.start, theirs.start))
    new, old = np.divmod(pairs, len(before) + 1)
    areas = np.array([after.area[new], before.area[old]])
    order = np.argsort(-shared / (areas.sum(axis=0) - shared), kind="stable")
    partners, taken = np.full(len(after), -1), set()
    for each in order[(shared >= LEAST_SHARED * areas.min(axis=0))[order]].tolist():
        if partners[new[each]] < 0 and old[each] not in taken:
            partners[new[each]] = old[each]
            taken.add(old[each])
    return partners


def join(sections: Section, least_score: float) -> np.ndarray:
    """Each section's nucleus, from 1; or 0. One sure section vouches for the unsure ones above and below it."""
    chain = np.arange(len(sections.z))
    for index in np.flatnonzero(sections.below >= 0).tolist():
        chain[index] = chain[sections.below[index]]
    order, nuclei = np.argsort(chain, kind="stable"), []
    for members in np.split(order, np.flatnonzero(np.diff(chain[order])) + 1) if len(order) else ():
        for part in np.split(members, _waists(sections.brightness[members] * np.sqrt(sections.area[members]))):
            brightness = sections.brightness[part]
            lit = np.flatnonzero(brightness >= min(GLARE * brightness.max(), brightness.max()))
            if sections.score[part].max() > least_score:
                nuclei.append(part[lit[0] : lit[-1] + 1])
    owners = np.zeros(len(chain), np.int64)
    if nuclei:
        heights, volumes = list(map(len, nuclei)), [sections.area[each].sum() for each in nuclei]
        usual, last = np.quantile(heights, 0.5, weights=volumes, method="inverted_cdf"), sections.z.max()
        # One that the stack's end cuts off may be as flat as it likes.
        whole = (
            each
            for each in nuclei
            if len(each) > LEAST_HEIGHT * usual or sections.z[each[0]] == 0 or sections.z[each[-1]] == last
        )
        for number, each in enumerate(whole, 1):
            owners[each] = number
    return owners


def usual_size(sections: Section, owners: np.ndarray) -> tuple[float, float]:
    """The height in planes and the width in pixels of the nuclei that hold most of the volume."""
    volumes, widest = np.bincount(owners, sections.area)[1:], np.zeros(owners.max() + 1)
    np.maximum.at(widest, owners, sections.area)
    sizes = np.bincount(owners)[1:], 2 * np.sqrt(widest[1:] / np.pi)
    height, width = (float(np.quantile(each, 0.5, weights=volumes, method="inverted_cdf")) for each in sizes)
    return height, width


def _waists(profile: np.ndarray) -> list[int]:
    """Where one nucleus ends and the one that it touches begins."""
    values, cuts, peak, low = np.convolve(np.pad(profile, 1, "edge"), [0.25, 0.5, 0.25], "valid").tolist(), [], 0, 0
    for index, value in enumerate(values):
        if low > peak and values[low] < WAIST * min(values[peak], value):
            cuts.append(low + (values[low + 1] > values[low - 1]))
            peak = low = index
        elif value > values[peak]:
            peak = low = index
        elif value < values[low]:
            low = index
    return cuts
