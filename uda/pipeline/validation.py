"""Refusing settings that cannot work, before any time is spent on them."""

import math
from collections.abc import Callable, Collection
from typing import Any

from fvcore.common.config import CfgNode

from uda.config.effects import changed_settings, foreign_names, is_under
from uda.config.files import flatten
from uda.engine.teacher import TEACHER_RULE_REGISTRY
from uda.errors import raise_problems, unknown_name
from uda.imaging.stains import KINDS
from uda.modeling import DISCRIMINATOR_REGISTRY, LOSS_REGISTRY
from uda.modeling.registry import find_architecture
from uda.segment.card import RANGES
from uda.synthesis.builtin import find_synthesizer
from uda.trained.kinds import DENSE_KIND, MASK_RCNN, kind_of

Rule = tuple[Callable[[Any], bool], str]


def _between(low: float, high: float = math.inf) -> Rule:
    wording = f"at least {low:g}" if high == math.inf else f"from {low:g} to {high:g}"
    return (lambda value: low <= value <= high and math.isfinite(value)), wording


def _one_of(*choices: Any) -> Rule:
    return (lambda value: value in choices), f"one of {', '.join(map(str, choices))}"


def _multiple_of(step: int, low: int, high: int) -> Rule:
    return (lambda value: low <= value <= high and value % step == 0), f"a multiple of {step} from {low} to {high}"


BOX_LOSS_KEYS = ("SMOOTH_L1_BETA", "BBOX_REG_LOSS_TYPE")
RANGE: Rule = (lambda value: len(value) == 2 and 0 < value[0] <= value[1]), "[low, high], both above 0"
RULES: dict[str, Rule] = {
    "SEED": _between(0, 2**32),
    "SCHEDULE": _between(0.0001),
    **dict.fromkeys(["DATA.SOURCE_PIXEL_SIZE", "DATA.TARGET_PIXEL_SIZE", "DATA.TARGET_ZOOM"], _between(0, 8)),
    **dict.fromkeys(["DATA.SOURCE_MODALITY", "DATA.TARGET_MODALITY"], _one_of("auto", "fluorescence", "brightfield")),
    "DATA.TARGET_MEGAPIXELS": _between(0.01),
    "INPUT.SIZE": _multiple_of(32, 64, 2048),
    **dict.fromkeys(["INPUT.SOURCE_SCALES", "INPUT.SCALES"], RANGE),
    **{f"TEACHER.{name}": RANGE for name in ("KEEP_SCORES", "DOUBT_SCORES", "SCALES")},
    **{f"SYNTHESIS.RENDERER.{name}": RANGE for name in ("DIAMETERS", "COVERAGE", "DARKNESS")},
    **dict.fromkeys(["SYNTHESIS.SIZE", "SYNTHESIS.CYCLEGAN.SIZE"], _multiple_of(4, 32, 2048)),
    **dict.fromkeys(["SYNTHESIS.PATCHES", "SYNTHESIS.CYCLEGAN.STEPS", "SYNTHESIS.CYCLEGAN.BATCH"], _between(1)),
    "SYNTHESIS.CYCLEGAN.PADDING": _one_of("reflect", "zeros"),
    "SYNTHESIS.INPAINT_WIDTH": _between(0, 64),
    **dict.fromkeys(["TEACHER.ROUNDS", "SOLVER.STEPS_A_MEGAPIXEL"], _between(0)),
    "MODEL.ENCODER.FROZEN_STAGES": _between(0, 4),
    **dict.fromkeys(["TEACHER.PASTING", "TEACHER.DECOYS", "TEACHER.MASK_THRESHOLD"], _between(0, 1)),
    **dict.fromkeys(["INPUT.RESTAINING", "INPUT.ARTEFACTS", "INPUT.RECOLOURING", "INPUT.OPTICS"], _between(0, 1)),
    **{f"SYNTHESIS.RENDERER.{name}": _between(0, 1) for name in ("SOURCE_SHARE", "SMEARS", "SHEETS", "ODD_SHAPES")},
    "DATA.STAIN": _one_of("auto", "any", *KINDS),
    "TEST.DIAMETER": _between(*RANGES["diameter"]),
    **dict.fromkeys(["TEACHER.START", "SOLVER.WARMUP", "SOLVER.KEPT_OF_START"], _between(0, 0.99)),
    "MODEL.DEVICE": _one_of("auto", "cpu", "cuda"),
    "MODEL.PRECISION": _one_of("auto", "fp32", "bf16", "fp16"),
    "MODEL.ADAPTATION.RAMP": _one_of("loss", "gradient", "none"),
    "MODEL.ADAPTATION.SEMANTIC_STRIDE": _one_of(1, 2, 4),
    "MODEL.ROI_HEADS.NUM_CLASSES": _one_of(1),
    **{f"MODEL.{head}.POOLER_SAMPLING_RATIO": _between(1, 4) for head in ("ROI_BOX_HEAD", "ROI_MASK_HEAD")},
    **dict.fromkeys(
        ["SOLVER.MAX_ITER", "SOLVER.SOURCE_IMAGES", "SOLVER.TARGET_IMAGES", "SOLVER.LABELLED_IMAGES"], _between(1)
    ),
    **dict.fromkeys(["SOLVER.BASE_LR", "SYNTHESIS.CYCLEGAN.LR", "SYNTHESIS.CYCLEGAN.COVERAGE"], _between(0)),
    "SOLVER.OPTIMIZER": _one_of("adamw", "muon", "sgd"),
    "SOLVER.LR_SCHEDULE": _one_of("one_cycle", "steps"),
    "MODEL.DENSE.WIDTHS": (lambda value: len(value) == 4 and 0 < min(value) <= max(value) <= 1024, "4 counts to 1024"),
    "TEST.TILE": _between(*RANGES["tile"]),
    "TEST.TILE_MARGIN": _between(*RANGES["tile_margin"]),
    **dict.fromkeys(["TEST.VIEWS", "TEACHER.VIEWS"], _between(*RANGES["views"])),
    **dict.fromkeys(
        ["TEST.SCORE_THRESHOLD", "TEST.MASK_THRESHOLD", "MODEL.ROI_HEADS.SCORE_THRESH_TEST"], _between(0, 1)
    ),
}


def check_config(cfg: CfgNode, has_begun: bool = False) -> None:
    """A run that has begun may hold settings that have no effect."""
    model, values = cfg.MODEL, dict(flatten(cfg))
    problems = [
        f"{key} is {values[key]}, but must be {wording}."
        for key, (allowed, wording) in RULES.items()
        if key in values and not allowed(values[key])
    ]
    raise_problems("These settings cannot work", problems)
    find_architecture(model.META_ARCHITECTURE)
    find_synthesizer(cfg.SYNTHESIS.NAME)
    _check_registered("discriminator", model.ADAPTATION.LEVELS, DISCRIMINATOR_REGISTRY)
    _check_registered("loss", model.ADAPTATION.LOSSES, LOSS_REGISTRY)
    _check_registered("TEACHER.RULE", [cfg.TEACHER.RULE], TEACHER_RULE_REGISTRY)
    on_detectron2 = kind_of(cfg).on_detectron2
    instead = (DENSE_KIND if on_detectron2 else MASK_RCNN).recipe
    conflicts = [
        (
            is_under(key, foreign_names(cfg)),
            f"{key} has no effect on {model.META_ARCHITECTURE}. Leave it out, or use --config {instead}.",
        )
        for key in changed_settings(cfg)
    ]
    conflicts += [(True, message) for message in (_unheeded(cfg) if on_detectron2 and not has_begun else [])]
    conflicts += [
        (
            "InstanceLevel" in model.ADAPTATION.LEVELS and not (on_detectron2 and model.MASK_ON),
            "Only Mask R-CNN has regions. Take InstanceLevel out of MODEL.ADAPTATION.LEVELS.",
        ),
        (
            model.ADAPTATION.ALPHA_FLOOR > model.ADAPTATION.ALPHA_CEILING,
            "MODEL.ADAPTATION.ALPHA_FLOOR is above ALPHA_CEILING.",
        ),
        *(_detectron2_conflicts(model) if on_detectron2 else []),
    ]
    raise_problems("These settings conflict", [message for found, message in conflicts if found])


def _unheeded(cfg: CfgNode) -> list[str]:
    """Keys of Detectron2's that uda's own parts do not read."""
    cures = {f"MODEL.{head}.{key}": "The box loss is L1." for head in ("RPN", "ROI_BOX_HEAD") for key in BOX_LOSS_KEYS}
    if "resnet" not in cfg.MODEL.BACKBONE.NAME + cfg.MODEL.ENCODER.TYPE:
        cures["MODEL.BACKBONE.FREEZE_AT"] = "Use MODEL.ENCODER.FROZEN_STAGES."
    if cfg.MODEL.ENCODER.TYPE != "TimmBackbone":
        cures |= {f"MODEL.ENCODER.{key}": "It is for timm's encoders." for key in ("FROZEN_STAGES", "FREEZE_NORM")}
    return [f"{key} has no effect. {cures[key]}" for key in changed_settings(cfg) if key in cures]


def _check_registered(kind: str, names: Collection[str], registry: Any) -> None:
    for name in names:
        if name and name not in registry:
            raise unknown_name(kind, name, dict(registry))


def _detectron2_conflicts(model: CfgNode) -> list[tuple[bool, str]]:
    from detectron2.modeling import BACKBONE_REGISTRY, SEM_SEG_HEADS_REGISTRY

    _check_registered("backbone", [model.BACKBONE.NAME, model.ENCODER.TYPE], BACKBONE_REGISTRY)
    _check_registered("MODEL.SEM_SEG_HEAD.NAME", [model.SEM_SEG_HEAD.NAME], SEM_SEG_HEADS_REGISTRY)
    return [
        (
            "SemanticLevel" in model.ADAPTATION.LEVELS and model.MASK_ON and not model.SEMANTIC_ON,
            "SemanticLevel needs MODEL.SEMANTIC_ON True, or must leave MODEL.ADAPTATION.LEVELS.",
        ),
        (
            (model.META_ARCHITECTURE == "SemanticSegmenter") == model.MASK_ON,
            "MODEL.MASK_ON must be False for SemanticSegmenter, and only for it.",
        ),
        (
            model.PCDF.PRUNE_BELOW and model.BACKBONE.NAME != "PCDFBackbone",
            "Pruning needs MODEL.BACKBONE.NAME PCDFBackbone.",
        ),
        (
            model.DEFORMABLE.STAGES and model.ENCODER.TYPE != "TimmBackbone",
            "MODEL.DEFORMABLE.STAGES needs a timm encoder.",
        ),
    ]
