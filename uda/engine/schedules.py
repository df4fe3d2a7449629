"""Learning-rate schedules, as functions of the fraction of training done."""

import math
from collections.abc import Callable, Sequence

Schedule = Callable[[float], float]


def one_cycle(warmup: float) -> Schedule:
    def factor(progress: float) -> float:
        if progress < warmup:
            return 0.04 + 0.96 * progress / warmup
        return 0.5 + 0.5 * math.cos(math.pi * (progress - warmup) / (1 - warmup))

    return factor


def step_decay(warmup: float, drops: Sequence[float]) -> Schedule:
    def factor(progress: float) -> float:
        if progress < warmup:
            return 1 / 3 + 2 / 3 * progress / warmup
        return 0.1 ** sum(progress >= drop for drop in drops)

    return factor
