"""Whatever stops a run, resuming it ends with the weights of an unbroken one."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from helpers import same_weights

import uda
from uda.engine.checkpoints import load_checkpoint
from uda.engine.trainer import Trainer
from uda.modeling.detectron import pdam

ON_CPU = {"MODEL.DEVICE": "cpu"}


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def unbroken(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("unbroken")
    uda.train(folder, config=str(tiny), settings=ON_CPU)
    return folder


@pytest.fixture
def train(tiny, tmp_path, cli):
    return lambda status=0: cli(
        "train", "--config", tiny, "--output", tmp_path, "--resume", "MODEL.DEVICE", "cpu", status=status
    )


def test_dying_again_and_again_between_any_two_files(unbroken, train, tmp_path, monkeypatch):
    replace, deaths, left = Path.replace, 0, 0

    def replace_or_die(partial, path):
        nonlocal left
        left -= 1
        if left < 0:
            raise Killed
        return replace(partial, path)

    monkeypatch.setattr(Path, "replace", replace_or_die)
    while not (tmp_path / "report.html").exists():
        left = 4 + 2 * deaths
        try:
            train()
        except Killed:
            deaths += 1
    assert deaths > 6
    assert same_weights(unbroken, tmp_path)


def test_kill_9(unbroken, train, tiny, tmp_path):
    command = [sys.executable, "-m", "uda", "train", "--config", tiny, "--output", tmp_path, "MODEL.DEVICE", "cpu"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "training/checkpoint.pt").exists():
            time.sleep(0.01)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert "resuming after step" in train()
    assert same_weights(unbroken, tmp_path)


@pytest.mark.parametrize(("number", "step"), [(signal.SIGINT, 3), (signal.SIGTERM, 5)])
def test_a_signal_saves_that_very_step(unbroken, train, tmp_path, monkeypatch, number, step):
    take_step = Trainer.take_step

    def signalled(trainer, batch):
        take_step(trainer, batch)
        if trainer.job.title == "Training" and trainer.step == step:
            os.kill(os.getpid(), number)

    monkeypatch.setattr(Trainer, "take_step", signalled)
    monkeypatch.setattr("uda.engine.trainer.CHECKPOINTS", 1)
    assert "--resume" in train(status=130)
    assert load_checkpoint(tmp_path / "training/checkpoint.pt")["step"] == step
    train()
    assert same_weights(unbroken, tmp_path)


def test_a_full_disk_keeps_the_last_checkpoint(unbroken, train, tmp_path, monkeypatch):
    write_bytes, checkpoint = Path.write_bytes, tmp_path / "training/checkpoint.pt"

    def fill_up(path, content):
        if "checkpoint" in path.name and checkpoint.exists():
            write_bytes(path, content[:100])
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", fill_up)
        assert "No space left on device" in train(status=1)
    assert load_checkpoint(checkpoint)["step"] == 1
    train()
    assert same_weights(unbroken, tmp_path)


def test_a_nan_names_its_loss_and_keeps_the_last_checkpoint(train, tmp_path, monkeypatch):
    cross_entropy, factors = pdam.cross_entropy, iter([1, 1, 1, 1, torch.nan])
    monkeypatch.setattr(pdam, "cross_entropy", lambda *given: cross_entropy(*given) * next(factors))
    assert "loss_semantic became NaN or infinite at step 5" in train(status=1)
    state = load_checkpoint(tmp_path / "training/checkpoint.pt")
    assert state["step"] == 4
    assert all(weight.isfinite().all() for weight in state["model"].values())


def test_loader_workers_change_nothing(unbroken, tiny, tmp_path):
    uda.train(tmp_path, config=str(tiny), settings=ON_CPU | {"DATA.WORKERS": 1})
    assert same_weights(unbroken, tmp_path)
