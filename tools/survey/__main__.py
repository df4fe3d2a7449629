"""`python -m tools.survey FOLDER` trains into that folder, where it can resume, and writes survey.onnx there."""

from pathlib import Path

import numpy as np
import torch
import typer

from tools.survey.fields import all_fields
from tools.survey.network import Surveyor
from tools.survey.views import Views
from uda.engine.muon import muon_for
from uda.engine.schedules import one_cycle
from uda.engine.trainer import Job, Trainer
from uda.imaging.survey import FILE
from uda.io.atomic import write_bytes
from uda.layers.unet import record_peaks
from uda.modeling.precision import choose_dtype
from uda.trained.onnx_graph import in_eight_bits

RATE, WEIGHT_DECAY = 6e-3, 0.05
VIEWS_A_STEP, PEAK_VIEWS = 4, 256


def main(folder: Path, steps: int = 41_000, data_root: Path | None = None) -> None:
    torch.manual_seed(0)
    views, model = Views(all_fields(data_root), VIEWS_A_STEP * steps), Surveyor().to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    job = Job(
        title="Survey",
        folder=folder,
        model=model.train(),
        optimizer=muon_for(model, RATE, RATE, WEIGHT_DECAY),
        schedule=one_cycle(0.03),
        batches=views,
        steps=steps,
        seed=0,
        dtype=choose_dtype("auto", torch.device("cpu")),
        gradient_clip=5,
        average_over=0.05,
    )
    trained = Trainer(job).run()
    record_peaks(trained, torch.from_numpy(np.array([view.pixels for view in views.crops[:PEAK_VIEWS]])))
    write_bytes(folder / FILE.name, in_eight_bits(trained.get_submodule("network")).SerializeToString())


typer.run(main)
