"""Training steps, data loading included. Both sides draw the same patches with the same augmentation."""

from itertools import count
from pathlib import Path

import numpy as np
import torch
from detectron2.modeling import GeneralizedRCNN
from detectron2.structures import BitMasks, Boxes, Instances
from detectron2.utils.events import EventStorage
from fvcore.common.config import CfgNode

from benchmarks.harness import Work
from uda.config.files import load_config
from uda.data.augmentation import on_device
from uda.data.patches import Crops
from uda.engine.trainer import Job, Trainer
from uda.modeling.precision import choose_device
from uda.pipeline.inputs import prepare
from uda.pipeline.segmenter import initial_model, segmentation_job

ADAPTATION_OFF: dict = {"MODEL.ADAPTATION.LEVELS": []}
MASK_RCNN = ADAPTATION_OFF | {"MODEL.SEMANTIC_ON": False}


def stock_model(cfg: CfgNode) -> GeneralizedRCNN:
    cfg = cfg.clone()
    cfg.MODEL.PROPOSAL_GENERATOR.NAME, cfg.MODEL.ROI_HEADS.NAME = "RPN", "StandardROIHeads"
    cfg.MODEL.ENCODER.PRETRAINED = False
    return GeneralizedRCNN(cfg).to(choose_device("auto"))


def _job(config: str, settings: dict) -> tuple[CfgNode, Job]:
    common = {"MODEL.ENCODER.PRETRAINED": False, "DATA.SOURCE": "bbbc039:validation", "DATA.TEST": ""}
    if load_config(config, {}).SOLVER.OPTIMIZER == "muon":  # which the stock side lacks
        common["SOLVER.OPTIMIZER"] = "adamw"
    data, _ = prepare(load_config(config, common | settings))
    source = Crops(list(data.source), data.cfg.INPUT.SOURCE_SCALES, data.cfg.INPUT.SOURCE_STRETCH, 3)
    return data.cfg, segmentation_job(data, initial_model(data.cfg), source, Path("unused"))


def _finish() -> None:
    if torch.cuda.is_available():
        torch.cuda.synchronize()


def our_step(config: str, settings: dict) -> Work:
    job = _job(config, settings)[1]
    trainer, steps = Trainer(job), count()

    def work() -> None:
        trainer.take_step(job.batches(np.random.default_rng(next(steps)), 0.5))
        _finish()

    return work


def stock_step(config: str, settings: dict) -> Work:
    cfg, job = _job(config, settings)
    model, steps = stock_model(cfg), count()
    weights, rate = model.parameters(), cfg.SOLVER.BASE_LR / 25
    optimizer = (
        torch.optim.SGD(weights, rate, 0.9) if cfg.SOLVER.OPTIMIZER == "sgd" else torch.optim.AdamW(weights, rate)
    )

    def work() -> None:
        batch, inputs = on_device(job.batches(np.random.default_rng(next(steps)), 0.5), torch.device("cpu")), []
        for image, labels, boxes in zip(batch["images"], batch["labels"], batch["boxes"], strict=True):
            ids = torch.arange(1, labels.max() + 1)
            masks = BitMasks(labels == ids[:, None, None])
            truth = Instances(labels.shape, gt_boxes=Boxes(boxes[: len(ids)]), gt_classes=0 * ids, gt_masks=masks)
            inputs.append({"image": image, "instances": truth})
        with EventStorage():
            loss = sum(model(inputs).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        _finish()

    return work


def deformable_step(ours: bool) -> Work:
    from torchvision.ops import deform_conv2d as reference

    from uda.layers.deformable import deform_conv2d
    from uda.memory import reuse_freed_memory

    reuse_freed_memory()
    shapes = ((2, 64, 64, 64), (2, 18, 64, 64), (64, 64, 3, 3), (2, 9, 64, 64))
    images, offset, weight, mask = (torch.randn(shape, requires_grad=True) for shape in shapes)
    function, upstream = deform_conv2d if ours else reference, torch.randn(shapes[0])
    return lambda: function(images, offset, weight, padding=1, mask=mask).backward(upstream)


def convnext_step(ours: bool) -> Work:
    import timm

    from uda.layers.depthwise import quicken_depthwise
    from uda.memory import reuse_freed_memory
    from uda.modeling.precision import autocast, choose_dtype

    reuse_freed_memory()
    cpu, model = torch.device("cpu"), timm.create_model("convnext_atto").to(memory_format=torch.channels_last)
    images = torch.randn(6, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    if ours:
        quicken_depthwise(model)

    def work() -> None:
        with autocast(cpu, choose_dtype("auto", cpu)):
            loss = model(images).sum()
        loss.backward()

    return work
