"""A wide dense model as a fixed teacher, whose pseudo-labels train the narrow, fast one."""

import copy
from pathlib import Path

import safetensors.torch
from torch import nn

from uda.data.patches import PatchSource
from uda.engine.processes import on_first
from uda.engine.trainer import Trainer
from uda.pipeline.inputs import TrainingData
from uda.pipeline.keys import Key
from uda.pipeline.segmenter import initial_model, segmentation_job
from uda.pipeline.stages import Stages
from uda.trained.model_file import save_weights

TEACHER_FILE = "teacher.safetensors"
SHARE_OF_STEPS = 0.5  # its steps cost three times the student's, and it needs fewer


def wide_teacher(data: TrainingData, labelled: PatchSource, stages: Stages, key: Key) -> nn.Module:
    """Trained from random weights by the run's own recipe, as a stage."""
    own = _with_own_config(data)
    own.cfg.MODEL.INIT, own.cfg.MODEL.DENSE.WIDTHS = "", data.cfg.TEACHER.WIDTHS
    own.cfg.SOLVER.MAX_ITER = max(1, round(data.cfg.SOLVER.MAX_ITER * SHARE_OF_STEPS))
    model = initial_model(own.cfg)

    def fit(folder: Path) -> dict:
        job = segmentation_job(own, model, labelled, folder)
        job.title = "Wide teacher"
        trainer = Trainer(job)
        trained = trainer.run()
        on_first(lambda: save_weights(folder / TEACHER_FILE, trained.state_dict()))
        return {"steps": trainer.step, "seconds": round(trainer.seconds)}

    stages.run("teacher", key, fit, shareable=False)
    model.load_state_dict(safetensors.torch.load_file(stages.root / "teacher" / TEACHER_FILE))
    return model


def for_student(data: TrainingData) -> TrainingData:
    """A fixed teacher cannot drift, so one round serves, with the last round's scores and few rendered patches."""
    own = _with_own_config(data)
    teacher, solver = own.cfg.TEACHER, own.cfg.SOLVER
    teacher.update(ROUNDS=1, START=0.0, EARLIEST_STEP=0, VIEWS=4)
    teacher.update(KEEP_SCORES=teacher.KEEP_SCORES[1:] * 2, DOUBT_SCORES=teacher.DOUBT_SCORES[1:] * 2)
    solver.update(SOURCE_IMAGES=1, TARGET_IMAGES=solver.SOURCE_IMAGES + solver.TARGET_IMAGES - 1)
    return own


def _with_own_config(data: TrainingData) -> TrainingData:
    own = copy.copy(data)  # with the images that are loaded
    own.cfg = data.cfg.clone()
    return own
