"""Laying nuclei out on a patch, in new sizes, shapes and crowds."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from uda.data.patches import log_uniform, pick, rotation
from uda.synthesis.stamps import STAMP_DIAMETER

PACKED_DIAMETERS = (16, 36)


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
    cytoplasm: float = 0.0  # how much of a nucleus's stain lies between them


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


def pack_nuclei(rng: np.random.Generator, size: int) -> Layout:
    """A sheet or a palisade of epithelium, whose nuclei press on one another and lie alike."""
    diameter, long = rng.uniform(*PACKED_DIAMETERS), np.sqrt(log_uniform(rng, (1.0, 4.0)))
    to_patch = rotation(rng.uniform(0, np.pi)) * (long, 1 / long) * diameter
    # Seeds on a shaken honeycomb, in a space where the nuclei are round and 1 wide.
    reach, pitch = int(size * long / diameter) + 2, rng.uniform(0.85, 1.15)
    rows, columns = np.mgrid[-reach:reach, -reach:reach].reshape(2, -1)
    seeds = pitch * (np.c_[columns + rows % 2 / 2, rows * 0.87] + rng.normal(0, rng.uniform(0.1, 0.22), (len(rows), 2)))
    centres = seeds @ to_patch.T + size / 2
    across = (centres - size / 2) @ (to_patch[:, 0] / np.linalg.norm(to_patch[:, 0])) + rng.uniform(-0.3, 0.3) * size
    kept = (np.abs(centres - size / 2).max(axis=1) < size / 2 + diameter) & (rng.random(len(seeds)) < 0.93)
    kept &= np.abs(across) < rng.uniform(0.2, 0.9) * size
    labels, nearest = np.zeros((size, size), np.int32), np.ones((size, size), np.float32)
    discs: list[tuple[np.ndarray, float]] = []
    for centre in centres[kept]:
        width = rng.uniform(0.85, 1.25)
        linear = rotation(rng.normal(0, 0.15)) @ to_patch * width / 2
        half = np.abs(linear).sum(axis=1) + 1
        left, top, right, bottom = np.r_[centre - half, centre + half + 1].clip(0, size).astype(int).tolist()
        y, x = np.mgrid[top:bottom, left:right]
        # The one in front keeps more of its round outline.
        depth = np.square((np.dstack([x, y]) - centre) @ np.linalg.inv(linear).T).sum(axis=2)
        depth = np.where(depth < 1, depth - rng.uniform(0, 0.6), 1)
        window, won = np.s_[top:bottom, left:right], depth < nearest[top:bottom, left:right]
        discs.append((centre, diameter * width))
        labels[window][won], nearest[window][won] = len(discs), depth[won]
    return Layout(
        labels, np.zeros((size, size), np.float32), np.zeros(len(discs) + 1, int), discs, rng.uniform(0.05, 0.4)
    )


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
