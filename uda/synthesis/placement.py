"""Laying nuclei out on a patch, in new sizes, shapes and crowds."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from uda.data.patches import log_uniform, pick, rotation
from uda.synthesis.stamps import STAMP_DIAMETER


@dataclass(frozen=True)
class Population:
    """Nuclei of one kind of cell, which resemble each other."""

    diameter: float
    elongation: float
    direction: float
    disorder: float


@dataclass(frozen=True)
class Layout:
    labels: np.ndarray
    texture: np.ndarray  # of the source's nuclei
    kinds: np.ndarray  # each label's population, with a spare entry for the background
    discs: list[tuple[np.ndarray, float]]  # each nucleus's centre and diameter


def random_population(rng: np.random.Generator, diameters: Sequence[float]) -> Population:
    spindle = rng.random() < 0.2
    return Population(
        diameter=rng.uniform(diameters[0], diameters[1]) * (0.7 if spindle else 1),
        elongation=log_uniform(rng, (1.6, 4.0) if spindle else (1.0, 1.4)),
        direction=rng.uniform(0, np.pi),
        disorder=rng.uniform(0.2, 1.5),
    )


def place_nuclei(
    rng: np.random.Generator,
    stamps: Sequence[np.ndarray],
    populations: Sequence[Population],
    size: int,
    coverage: float,
) -> Layout:
    labels, texture = np.zeros((size, size), np.int32), np.zeros((size, size), np.float32)
    kinds = [0]
    placed: list[tuple[np.ndarray, float]] = []
    shares = np.cumsum(rng.dirichlet(np.ones(len(populations))))
    huddling, covered = rng.uniform(0, 0.7), 0
    for _ in range(size**2 // 160):
        if covered >= coverage * size**2:
            break
        kind = min(int(np.searchsorted(shares, rng.random())), len(populations) - 1)
        population = populations[kind]
        diameter = population.diameter * np.exp(rng.normal(0, 0.17))
        centre = rng.uniform(-4, size + 4, 2)
        if placed and rng.random() < huddling:
            neighbour, its_diameter = pick(rng, placed)
            centre = neighbour + rotation(rng.uniform(0, 7))[0] * (diameter + its_diameter) * rng.uniform(0.42, 0.65)
        window, stamp = _warp(rng, pick(rng, stamps), population, diameter, centre, size)
        if stamp is None:
            continue
        inside = stamp[..., 0] > 0.5
        free = inside & (labels[window] == 0)
        area = int(np.count_nonzero(free))
        if area == 0 or area < 0.8 * np.count_nonzero(inside):
            continue
        labels[window][free], texture[window][free] = len(kinds), stamp[..., 1][free]
        kinds.append(kind)
        placed.append((centre, diameter))
        covered += area
    return Layout(labels, texture, np.array(kinds), placed)


def _warp(
    rng: np.random.Generator, stamp: np.ndarray, population: Population, diameter: float, centre: np.ndarray, size: int
) -> tuple[tuple[slice, slice], np.ndarray | None]:
    long = np.sqrt(population.elongation * np.exp(rng.normal(0, 0.15)))
    heading = rotation(population.direction + rng.normal(0, population.disorder))
    linear = heading * (long, 1 / long) @ rotation(rng.uniform(0, 7)) * (diameter / STAMP_DIAMETER)
    middle = (np.array(stamp.shape[1::-1]) - 1) / 2
    reach = np.abs(linear) @ middle
    left, top, right, bottom = np.concatenate([centre - reach, centre + reach + 1]).clip(0, size).astype(int).tolist()
    window = np.s_[top:bottom, left:right]
    if right <= left or bottom <= top:
        return window, None
    to_patch = np.column_stack([linear, centre - (left, top) - linear @ middle])
    return window, cv2.warpAffine(stamp, to_patch, (right - left, bottom - top))
