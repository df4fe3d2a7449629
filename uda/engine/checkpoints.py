"""Checkpoints, and stopping for a signal only once one is saved."""

import io
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch

from uda.io.atomic import write_bytes
from uda.io.reading import reading


def save_checkpoint(path: Path, state: dict) -> None:
    # Serialised in memory, because torch.save hides a full disk behind an unrelated error.
    buffer = io.BytesIO()
    torch.save(state, buffer)
    write_bytes(path, buffer.getbuffer())


def load_checkpoint(path: Path) -> dict:
    with reading(path):
        return torch.load(path, map_location="cpu", weights_only=True)


@contextmanager
def deferred_signals() -> Iterator[threading.Event]:
    """Turn Ctrl-C and SIGTERM into an event, for the loop to act on between two steps."""
    asked = threading.Event()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    earlier = {number: signal.signal(number, lambda *_: asked.set()) for number in numbers}
    try:
        yield asked
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
