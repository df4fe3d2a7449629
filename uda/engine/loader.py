"""Batches made ahead by worker processes, be they forked, as on Linux, or spawned, as on Windows and macOS."""

import io
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from types import ModuleType
from typing import Any

import cloudpickle
import cv2
import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

Batches = Callable[[np.random.Generator, float], Mapping[str, Any]]
GRACE_SECONDS = 10


class _Pickler(cloudpickle.Pickler):
    """It also sends lambdas, and the classes of a user's script or notebook."""

    def reducer_override(self, value: Any) -> Any:
        # A synthesizer holds its network, for which each worker would otherwise wake the GPU.
        if isinstance(value, Tensor) and value.is_cuda:
            return value.detach().cpu().__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return super().reducer_override(value)


@dataclass
class Steps(Dataset):
    batches: Batches
    seed: tuple[int, int]
    steps: int

    def __getitem__(self, step: int) -> Mapping[str, Any]:
        return self.batches(np.random.default_rng([*self.seed, step]), step / self.steps)

    def __reduce__(self) -> tuple:
        return _unpickled, (self._pickled, self.seed, self.steps)

    @cached_property
    def _pickled(self) -> bytes:
        buffer = io.BytesIO()
        _Pickler(buffer).dump(self.batches)
        return buffer.getvalue()


def _unpickled(batches: bytes, seed: tuple[int, int], steps: int) -> Steps:
    return Steps(pickle.loads(batches), seed, steps)


def load(steps: Steps, which: range, workers: int, pin_memory: bool) -> Iterator[Mapping[str, Any]]:
    loader = DataLoader(
        steps, None, sampler=which, num_workers=workers, pin_memory=pin_memory, worker_init_fn=_prepare_worker
    )
    with _script_hidden():
        return iter(loader)


@contextmanager
def _script_hidden() -> Iterator[None]:
    """A spawned worker runs the main script again, which would train again unless it has a `__main__` guard."""
    script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
    try:
        yield
    finally:
        sys.modules["__main__"] = script


def _prepare_worker(index: int) -> None:
    cv2.setNumThreads(0)  # its thread pool does not survive a fork
    # Ctrl-C and a scheduler signal all processes at once, but the step in hand needs its batch before it is saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _end_soon)


def _end_soon(*_: object) -> None:
    timer = threading.Timer(GRACE_SECONDS, os._exit, [0])
    timer.daemon = True
    timer.start()
