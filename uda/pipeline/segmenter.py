"""The training stage: a config turned into a job for the trainer."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from fvcore.common.config import CfgNode
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from uda.config.effects import aligns_features, changed_settings
from uda.config.files import scaled
from uda.console import say
from uda.data.augmentation import on_device
from uda.data.batches import SegmentationBatches, stack_pixels
from uda.data.corrections import Corrections
from uda.data.crowding import Crowded
from uda.data.dots import DOTTED_PATCHES, Dots
from uda.data.patches import PatchSource, by_area
from uda.engine.muon import Muon, is_hidden_kernel
from uda.engine.processes import loader_workers, local_rank
from uda.engine.schedules import one_cycle, step_decay
from uda.engine.teacher import STRETCH, TEACHER_RULE_REGISTRY, RoundTeacher
from uda.engine.trainer import Job
from uda.errors import UserError
from uda.layers.deformable import slow_offsets
from uda.layers.pruning import prune
from uda.modeling.precision import choose_device, choose_dtype
from uda.pipeline.inputs import TrainingData
from uda.synthesis.synthesizer import Synthesizer
from uda.synthesis.variety import Variety
from uda.trained.kinds import kind_of
from uda.trained.model_file import build_model, read_model
from uda.trained.predictors import card_of, predictor_for

SAMPLE_IMAGES, SAMPLE_SIDE, NORM_IMAGES = 64, 128, 256
SETTLING_STEPS = 300
CORRECTIONS_FIRST = 0.25  # of the steps; a teacher that has not learnt from them would teach its mistakes again


def adopt_encoder_statistics(cfg: CfgNode) -> None:
    """Normalise as the encoder was pretrained, unless the config says how. The model file records it."""
    model, encoder = cfg.MODEL, cfg.MODEL.ENCODER
    is_given = changed_settings(cfg).keys() & {"MODEL.PIXEL_MEAN", "MODEL.PIXEL_STD"}
    if (
        not kind_of(cfg).on_detectron2
        or encoder.TYPE != "TimmBackbone"
        or not encoder.PRETRAINED
        or model.INIT
        or is_given
    ):
        return
    from uda.modeling.detectron.encoders import pretraining_of

    known = pretraining_of(encoder.NAME)
    model.PIXEL_MEAN, model.PIXEL_STD = ([round(255 * part, 4) for part in each] for each in (known.mean, known.std))


def initial_model(cfg: CfgNode) -> nn.Module:
    torch.manual_seed(cfg.SEED)
    device = choose_device(cfg.MODEL.DEVICE, local_rank())
    if not cfg.MODEL.INIT:
        return build_model(cfg, device)
    try:
        return build_model(cfg, device, read_model(cfg.MODEL.INIT)[1])
    except RuntimeError as error:
        raise UserError(f"{cfg.MODEL.INIT} has another architecture. Leave its MODEL settings as they are.") from error


def build_optimizer(cfg: CfgNode, model: nn.Module) -> torch.optim.Optimizer:
    solver = cfg.SOLVER
    groups: dict[tuple[float, float, bool], list] = {}
    for name, parameter in model.named_parameters():
        rate = solver.BASE_LR * (solver.ENCODER_LR_FACTOR if ".body." in name else 1)
        orthogonal = solver.OPTIMIZER == "muon" and is_hidden_kernel(name, parameter)
        groups.setdefault((rate, solver.WEIGHT_DECAY if parameter.ndim > 1 else 0.0, orthogonal), []).append(parameter)
    settings = [
        {"params": group, "lr": rate, "weight_decay": decay, "orthogonal": orthogonal}
        for (rate, decay, orthogonal), group in groups.items()
    ]
    betas = (solver.MOMENTUM, 0.99)
    kinds: dict[str, Callable[..., torch.optim.Optimizer]] = {
        "sgd": partial(torch.optim.SGD, momentum=solver.MOMENTUM, foreach=True),
        "adamw": partial(torch.optim.AdamW, betas=betas, fused=True),
        "muon": partial(Muon, betas=betas),
    }
    optimizer = kinds[solver.OPTIMIZER](settings)
    slow_offsets(optimizer, model)
    return optimizer


def segmentation_job(data: TrainingData, model: nn.Module, labelled: PatchSource, folder: Path) -> Job:
    cfg, solver = data.cfg, data.cfg.SOLVER
    device, steps = next(model.parameters()).device, _steps(data)
    batches = SegmentationBatches(
        source=labelled,
        source_count=solver.SOURCE_IMAGES,
        target=data.crops(data.target, cfg.INPUT.SCALES) if aligns_features(cfg) else None,
        target_count=solver.TARGET_IMAGES,
        sizes=[round(cfg.INPUT.SIZE * factor / 32) * 32 for factor in cfg.INPUT.SIZE_FACTORS],
        augmentation=cfg.INPUT.AUGMENTATION,
        vary=_variety(data),
        corrected=_corrected(data),
    )
    one_cycle_wanted, dtype = solver.LR_SCHEDULE == "one_cycle", choose_dtype(cfg.MODEL.PRECISION, device)
    is_steady = len(batches.sizes) == 1 and not aligns_features(cfg)  # whose ramp changes at every step
    return Job(
        title="Training",
        folder=folder,
        model=_in_training(model, cfg),
        optimizer=build_optimizer(cfg, model),
        schedule=one_cycle(solver.WARMUP) if one_cycle_wanted else step_decay(solver.WARMUP, solver.LR_DROPS),
        batches=batches,
        steps=steps,
        seed=cfg.SEED,
        dtype=dtype,
        workers=loader_workers(cfg.DATA.WORKERS, device, kind_of(cfg).is_light),
        gradient_clip=solver.GRADIENT_CLIP,
        average_over=solver.AVERAGE_OVER,
        teacher=_teacher(data, steps, batches, dtype) if cfg.TEACHER.ROUNDS else None,
        replayed_inputs=kind_of(cfg).replayed_inputs if is_steady else (),
    )


def _in_training(model: nn.Module, cfg: CfgNode) -> nn.Module:
    for module in model.train().modules():
        if cfg.SOLVER.FREEZE_NORMS and cfg.MODEL.INIT and isinstance(module, nn.BatchNorm2d):
            module.eval()
    return model


def _steps(data: TrainingData) -> int:
    cfg, megapixels = data.cfg, sum(image.pixels.size for image in data.target) / 3e6
    most = math.ceil(cfg.SOLVER.STEPS_A_MEGAPIXEL * megapixels * max(1, cfg.SCHEDULE))
    steps = scaled(cfg, cfg.SOLVER.MAX_ITER)
    return min(steps, most) if most and not data.labelled else steps


def _kept_of_start(data: TrainingData) -> float:
    """A few steps on a tiny target move the norms and the 8-bit ranges far more than they teach."""
    full = min(scaled(data.cfg, data.cfg.SOLVER.MAX_ITER), SETTLING_STEPS)
    return max(data.cfg.SOLVER.KEPT_OF_START, 1 - _steps(data) / full)


def _corrected(data: TrainingData) -> list[PatchSource]:
    if not data.labelled:
        return []
    images, teacher = by_area(data.labelled, [image.pixels for image in data.labelled]), data.cfg.TEACHER
    crops = data.crops(images, teacher.SCALES, STRETCH)
    return [Crowded(crops, teacher.PASTING, teacher.DECOYS)] * data.cfg.SOLVER.LABELLED_IMAGES


def _variety(data: TrainingData) -> Variety:
    shares, dots = data.cfg.INPUT, DOTTED_PATCHES * bool(data.dotted_files)
    return Variety(shares.RESTAINING, shares.ARTEFACTS, shares.RECOLOURING, shares.OPTICS, dots, data.palettes)


def _teacher(data: TrainingData, steps: int, batches: SegmentationBatches, dtype: torch.dtype) -> RoundTeacher:
    cfg, settings, source = data.cfg, data.cfg.TEACHER, batches.source
    # A round costs a pass over the target, so a short schedule has fewer.
    rounds = min(settings.ROUNDS, max(1, round(settings.ROUNDS * cfg.SCHEDULE**0.5)))
    first = max(settings.START, settings.EARLIEST_STEP / steps, CORRECTIONS_FIRST * bool(data.labelled))
    starts = np.linspace(first, 1, rounds, endpoint=False) * steps
    mask_threshold = settings.MASK_THRESHOLD or cfg.TEST.MASK_THRESHOLD
    card = replace(card_of(cfg), views=settings.VIEWS, mask_threshold=mask_threshold)
    return RoundTeacher(
        task=data.task,
        target=data.target,
        batches=batches,
        predictor_for=lambda model, least: predictor_for(model, cfg, replace(card, score_threshold=least), dtype),
        source_for=source.update if isinstance(source, Synthesizer) else lambda _: source,
        round_starts=sorted({max(1, int(start)) for start in starts if steps > settings.EARLIEST_STEP}),
        keep_scores=settings.KEEP_SCORES,
        doubt_scores=settings.DOUBT_SCORES,
        ignore_doubtful=settings.IGNORE_DOUBTFUL,
        smooth_outlines=settings.SMOOTH_OUTLINES,
        fades=(1.0,) if data.task.whole_images else settings.FADES,
        scales=settings.SCALES,
        pasting=settings.PASTING,
        decoys=settings.DECOYS,
        rule=partial(TEACHER_RULE_REGISTRY.get(settings.RULE), cfg) if settings.RULE else None,
        corrections=Corrections(data.labelled),
        dots=Dots(data.dotted_files),
    )


def _sample(data: TrainingData, model: nn.Module, count: int) -> list[Tensor]:
    """Batches of the target's patches, or else the source's, from 0 to 255."""
    rng = np.random.default_rng(data.cfg.SEED)
    crops = data.crops(data.target or data.source)
    images = stack_pixels([crops.draw(rng, data.cfg.INPUT.SIZE) for _ in range(count)]) * 255
    return list(images.to(next(model.parameters()).device).split(16))


def finished(model: Any, data: TrainingData, labelled: PatchSource) -> tuple[nn.Module, CfgNode]:
    """The model and its config as they are saved: blended with its start, ready for 8 bits, renormed or pruned."""
    cfg = data.cfg.clone()
    target, half = data.crops(data.target, cfg.INPUT.SCALES) if data.target else None, SAMPLE_IMAGES // 2
    batches = SegmentationBatches(labelled, half, target, half, [SAMPLE_SIDE], cfg.INPUT.AUGMENTATION, _variety(data))
    device = next(model.parameters()).device
    kind_of(cfg).finish(model, lambda: on_device(batches(np.random.default_rng(cfg.SEED), 1), device)["images"])
    if cfg.MODEL.INIT and (share := _kept_of_start(data)):
        weights = model.state_dict()
        for name, start in read_model(cfg.MODEL.INIT)[1].items():
            if start.is_floating_point():
                weights[name].lerp_(start.to(weights[name]), share)
    if cfg.MODEL.ENCODER.TARGET_NORM and data.target:
        from uda.modeling.detectron.pdam import normalize

        chunks = [normalize(chunk, model.pixel_mean, model.pixel_std) for chunk in _sample(data, model, NORM_IMAGES)]
        update_bn(chunks, model.backbone)
    if cfg.MODEL.PCDF.PRUNE_BELOW:
        chunks = _sample(data, model, SAMPLE_IMAGES)
        kept = prune(
            model.backbone.pcdf, lambda: [model.extract(chunk) for chunk in chunks], cfg.MODEL.PCDF.PRUNE_BELOW
        )
        say(f"Pruning kept {kept} of {cfg.MODEL.FPN.OUT_CHANNELS} channels in the fusion units")
        cfg.MODEL.PCDF.KEPT_CHANNELS = kept
    return model, cfg
