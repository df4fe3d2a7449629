"""Timing the two sides of a row in turns, each in a process of its own."""

import multiprocessing
import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np

Work = Callable[[], object]
Side = Callable[[], Work]  # prepares, untimed, and returns the work to time


@dataclass(frozen=True)
class Row:
    title: str
    baseline: Side
    ours: Side
    turns: int = 7
    calls: int = 1  # in each turn
    warm_ups: int = 1
    cores: tuple[int, int] | None = None  # of the baseline and of ours; else all
    repeats: int = 1  # how often the baseline's work fits into ours


@dataclass(frozen=True)
class Result:
    seconds: list[float]
    added_megabytes: float  # peak resident memory beyond what preparing left
    note: str

    @property
    def median(self) -> float:
        return float(np.median(self.seconds))

    def __str__(self) -> str:
        low, high = np.percentile(self.seconds, [25, 75]) * 1000
        return f"{self.median * 1000:.1f} ms ({low:.1f}–{high:.1f}), +{self.added_megabytes:.0f} MB {self.note}"


def _megabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def _serve(side: Side, calls: int, pipe: Connection) -> None:
    work = side()
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, outcome = _megabytes("VmRSS"), None
    while pipe.recv():
        started = time.perf_counter()
        for _ in range(calls):
            outcome = work()
        pipe.send((time.perf_counter() - started) / calls)
    pipe.send((_megabytes("VmHWM") - before, outcome() if callable(outcome) else ""))


def measure(row: Row) -> list[Result]:
    """The baseline's result and ours. Work that returns a function gets its text as a note."""
    context, pipes = multiprocessing.get_context("spawn"), []
    given = sorted(os.sched_getaffinity(0))
    for side, cores in zip((row.baseline, row.ours), row.cores or (None, None), strict=True):
        near, far = context.Pipe()
        os.sched_setaffinity(0, given[-(cores or 0) :])  # the child inherits it
        context.Process(target=_serve, args=(side, row.calls, far), daemon=True).start()
        os.sched_setaffinity(0, given)
        far.close()
        pipes.append(near)

    def ask(pipe: Connection, go_on: bool) -> list:
        pipe.send(go_on)
        return pipe.recv()

    turns = [[ask(pipe, True) for pipe in pipes] for _ in range(row.warm_ups + row.turns)][row.warm_ups :]
    return [Result(np.array(turns)[:, index].tolist(), *ask(pipe, False)) for index, pipe in enumerate(pipes)]
