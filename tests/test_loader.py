"""Loader workers as Windows and macOS start them, and under a signal to all processes."""

import os
import signal
import subprocess
import sys

import pytest
import torch
from helpers import same_weights

import uda
from uda.engine.loader import Steps, load

SETTINGS = {
    "MODEL": {"DEVICE": "cpu", "DENSE.WIDTHS": [4, 4, 8, 8]},
    "INPUT.SIZE": 64,
    "SOLVER.MAX_ITER": 4,
    "TEACHER": {"ROUNDS": 1, "START": 0.5, "EARLIEST_STEP": 0},
}
# It has no `__main__` guard, and a class of its own that the workers need.
SCRIPT = """
import multiprocessing, os
multiprocessing.set_start_method("spawn")
del os.fork, os.setpgrp
import uda
from uda.synthesis.renderer import StainRenderer
from uda.synthesis.synthesizer import SYNTHESIZER_REGISTRY

@SYNTHESIZER_REGISTRY.register()
class Mine(StainRenderer):
    pass

uda.train("spawned", target={target!r}, settings={settings})
"""


def test_spawned_workers_change_nothing(tiny_data, tmp_path):
    target, settings = str(tiny_data / "target"), SETTINGS | {"DATA.WORKERS": 1, "SYNTHESIS.NAME": "Mine"}
    (tmp_path / "script.py").write_text(SCRIPT.format(target=target, settings=settings))
    done = subprocess.run([sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    uda.train(tmp_path / "alone", target=target, settings=SETTINGS | {"DATA.WORKERS": 0})
    assert same_weights(tmp_path / "alone", tmp_path / "spawned")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signalled_worker_still_gives_the_next_batches(number):
    batches = load(Steps(lambda rng, progress: {"worker": torch.tensor(os.getpid())}, (0, 0), 8), range(8), 1, False)
    os.kill(int(next(batches)["worker"]), number)
    assert len(list(batches)) == 7
