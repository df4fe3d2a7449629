"""Run under torchrun by test_processes.py. One launch serves all cases, since starting is the slow part."""

import os
import signal
import sys
import weakref
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

import torch

import uda
from uda.cli.results import predict
from uda.data.patches import Crops
from uda.engine.processes import on_all, process_group, rank
from uda.engine.trainer import Trainer

config, output = sys.argv[1], Path(sys.argv[2])
LEVELS = ["ImageLevel", "SemanticLevel", "InstanceLevel"]
take_step, draw = Trainer.take_step, Crops.draw


def train(name, **settings):
    uda.train(output / name, config=config, resume=True, settings={"MODEL.DEVICE": "cpu"} | settings)


def checked_step(trainer, batch):
    take_step(trainer, batch)
    weights = torch.nn.utils.parameters_to_vector(weight.contiguous() for weight in trainer.job.model.parameters())
    pixels = next(iter(batch.values())).sum().item()
    first, second = on_all(lambda: (weights.sum().item(), pixels))
    assert first[0] == second[0], f"the processes' weights differ: {first[0]} and {second[0]}"
    assert first[1] != second[1], "the processes saw the same batch"


def signalled_step(trainer, batch):
    take_step(trainer, batch)
    if rank() == 1 and trainer.step == 5:
        os.kill(os.getpid(), signal.SIGTERM)


def draw_nothing_in_second(crops, rng, size):
    drawn = draw(crops, rng, size)
    return replace(drawn, labels=0 * drawn.labels) if rank() == 1 and drawn.labels is not None else drawn


with process_group():
    group = weakref.ref(torch.distributed.group.WORLD)
    with patch.object(Trainer, "take_step", checked_step):
        train("whole")
        short = {"SYNTHESIS.NAME": "", "TEACHER.ROUNDS": 0, "SOLVER.MAX_ITER": 3, "DATA.TEST": ""}
        with patch.object(Crops, "draw", draw_nothing_in_second):
            for off in LEVELS:
                train(f"no{off}", **short, **{"MODEL.ADAPTATION.LEVELS": [level for level in LEVELS if level != off]})
    for _ in ("in the CycleGAN", "in the segmenter", "to the end"):
        with patch.object(Trainer, "take_step", signalled_step), suppress(KeyboardInterrupt):
            train("broken")
    dense = {"config": "stainteacher/dense", "target": Path(config).parent / "target", "resume": True}
    dense["settings"] = {"MODEL.DEVICE": "cpu", "INPUT.SIZE": 64, "SOLVER.MAX_ITER": 8, "TEACHER.EARLIEST_STEP": 0}
    with patch.object(Trainer, "take_step", checked_step):
        uda.train(output / "dense", **dense)
    for _ in ("stopped", "to the end"):
        with patch.object(Trainer, "take_step", signalled_step), suppress(KeyboardInterrupt):
            uda.train(output / "dense_broken", **dense)
    predict(output / "whole", [str(Path(config).parent / "test")], output / "predicted", device="cpu")
assert group() is None, "the group outlived its use, so its threads may abort Python as it exits"
