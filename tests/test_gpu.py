"""What only a GPU does. Where there is one, the runs that other tests share use it too."""

import json

import numpy as np
import pytest
import torch

import uda
from uda.config.files import load_config
from uda.datasets.phantom import stained_phantom
from uda.engine.replay import REHEARSALS
from uda.engine.trainer import Trainer
from uda.pipeline.inputs import prepare
from uda.pipeline.segmenter import initial_model, segmentation_job
from uda.segment.onnx_file import OnnxNetwork
from uda.synthesis.renderer import StainRenderer

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def test_a_gpu_is_picked_for_training(trained):
    assert json.loads((trained / "manifest.json").read_text())["device"] == "cuda"


def test_every_part_of_pdam_trains_on_a_gpu_and_its_model_opens_on_a_cpu(tiny, tmp_path):
    uda.train(tmp_path, config=str(tiny), settings={"MODEL.DEVICE": "cuda"})
    assert json.loads((tmp_path / "training/curves.json").read_text())[-1]["loss_domain/InstanceLevel"] > 0
    assert uda.load(tmp_path, device="cpu").backend.device.type == "cpu"


def test_the_onnx_file_predicts_on_a_gpu_only_when_asked(dense):
    pixels, on_gpu = stained_phantom(np.random.default_rng(3), 400)[0], uda.load(dense, device="cuda")
    assert on_gpu.backend.network.device.type == "cuda"
    assert isinstance(uda.load(dense).backend.network, OnnxNetwork)
    assert uda.evaluate(uda.load(dense).predict(pixels), on_gpu.predict(pixels))["aji"] > 0.99


def test_replayed_steps_give_the_gradients_of_plain_ones(tiny_data, tmp_path):
    """The weights stay put: twenty steps would turn a rounding error into a fifth of their movement."""
    settings = {"DATA.TARGET": tiny_data / "target", "MODEL.PRECISION": "fp32", "SOLVER.BASE_LR": 0.0}
    data, _ = prepare(load_config("stainteacher/dense", settings))
    jobs = [
        segmentation_job(data, initial_model(data.cfg), StainRenderer(data.cfg, [], data.target), tmp_path)
        for _ in range(2)
    ]
    assert jobs[0].replayed_inputs
    jobs[1].replayed_inputs = ()
    trainers = [Trainer(job) for job in jobs]
    for step in range(4 * REHEARSALS):
        jobs[0].batches.source_count = 2 if step < 2 * REHEARSALS else 3
        for trainer in trainers:
            trainer.take_step(jobs[0].batches(np.random.default_rng(step), 0))
        replayed, plain = (torch.cat([each.grad.flatten() for each in job.model.parameters()]) for job in jobs)
        assert (replayed - plain).norm() < 0.02 * plain.norm()
