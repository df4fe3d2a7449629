"""Which settings have an effect on a run, given its model and the parts that are switched on."""

from typing import Any

from fvcore.common.config import CfgNode

from uda.config.files import as_plain, flatten, nested
from uda.defaults import KEPT_FROM_DETECTRON2, default_config

DENSE = "DenseSegmenter"
# Each entry is a key or a section.
ONLY_DENSE = ("MODEL.DENSE", "TEST.SCORE_THRESHOLD", "TEST.DIAMETER")
ONLY_DETECTRON2 = (
    *(f"MODEL.{name}" for name in KEPT_FROM_DETECTRON2),
    *(f"MODEL.{name}" for name in ("SEMANTIC_ON", "ENCODER", "DEFORMABLE", "PCDF", "DAMFORMER")),
    *("MODEL.PIXEL_MEAN", "MODEL.PIXEL_STD", "MODEL.ADAPTATION.REGIONS", "MODEL.ADAPTATION.INSTANCE_WIDTHS"),
    *("VIS_PERIOD", "INPUT.FORMAT", "SOLVER.ENCODER_LR_FACTOR", "TEST.OBJECTNESS_FLOOR", "TEST.DETECTIONS_PER_IMAGE"),
)
# Where data lie and how fast they load changes no weight; the data themselves count through their hashes.
INCIDENTAL = (
    "DATA.ROOT",
    "DATA.SOURCE",
    "DATA.TARGET",
    "DATA.LABELLED",
    "DATA.CHECK_LABELLED",
    "DATA.DOTTED",
    "DATA.TEST",
    "DATA.WORKERS",
    "MODEL.INIT",
    "MODEL.DEVICE",
)


def aligns_features(cfg: CfgNode) -> bool:
    """Whether batches hold target images even with no teacher."""
    return bool(cfg.MODEL.ADAPTATION.LEVELS or cfg.MODEL.ADAPTATION.LOSSES)


def is_under(key: str, names: tuple[str, ...]) -> bool:
    return any(key == name or key.startswith(f"{name}.") for name in names)


def foreign_names(cfg: CfgNode) -> tuple[str, ...]:
    """The settings of the other kind of model."""
    return ONLY_DETECTRON2 if cfg.MODEL.META_ARCHITECTURE == DENSE else ONLY_DENSE


def stored_settings(cfg: CfgNode) -> dict:
    """What a run's files keep. A dense model's hold nothing of Detectron2, so they open without it."""
    return nested({key: value for key, value in flatten(as_plain(cfg)) if not is_under(key, foreign_names(cfg))})


def changed_settings(cfg: CfgNode) -> dict[str, Any]:
    defaults = dict(flatten(as_plain(default_config())))
    return {key: value for key, value in flatten(as_plain(cfg)) if value != defaults.get(key)}


def decisive_settings(cfg: CfgNode) -> dict[str, Any]:
    """The changed settings that can change a weight. A setting that a later release adds is not among them."""
    name = cfg.SYNTHESIS.NAME
    switches = {
        "SYNTHESIS": name,
        "SYNTHESIS.CYCLEGAN": name != "StainRenderer",
        "SYNTHESIS.RENDERER": name != "CycleGANSynthesizer",
        "TEACHER": cfg.TEACHER.ROUNDS,
        "MODEL.ADAPTATION": aligns_features(cfg),
    }
    idle = (*INCIDENTAL, *foreign_names(cfg), *(section for section, is_on in switches.items() if not is_on))
    return {key: value for key, value in changed_settings(cfg).items() if not is_under(key, idle)}
