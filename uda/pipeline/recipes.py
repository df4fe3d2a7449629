"""From the options of `uda train` to a config."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from fvcore.common.config import CfgNode

from uda.config.effects import ONLY_DETECTRON2, is_under
from uda.config.files import flatten, load_config, override
from uda.config.plugins import import_modules
from uda.console import say
from uda.datasets.named import is_named
from uda.segment.card import SHIPPED_NAME
from uda.trained.kinds import DENSE_KIND, MASK_RCNN, kind_of
from uda.trained.model_file import read_model_config

CONFIG_FILE = "config.yaml"
FROM_SCRATCH = "none"
# What a starting model hands on, and what of that belongs to a run and not to its model.
INHERITED = ("MODEL", "TEST", "INPUT.INVERT_FLUORESCENCE", "TEACHER.MASK_THRESHOLD")
NOT_INHERITED = ("MODEL.DEVICE", "MODEL.PRECISION", "MODEL.ADAPTATION", "MODEL.INIT")


@dataclass(frozen=True, kw_only=True)
class TrainOptions:
    config: str | None = None
    data_root: str | Path | None = None
    source: str | Path | None = None
    target: str | Path | None = None
    labelled: str | Path | None = None
    test: str | Path | None = None
    source_pixel_size: float | None = None
    target_pixel_size: float | None = None
    channel: str | int | None = None
    stain: str | None = None
    init: str | Path | None = None
    seed: int | None = None
    schedule: float | None = None
    imports: Sequence[str | Path] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)


def layered_config(config: str | None, flags: Sequence[Mapping[str, Any]], defaults: CfgNode | None = None) -> CfgNode:
    """The one rule of precedence: the defaults, the starting model, the config, the flags."""

    def asked_over(base: CfgNode) -> CfgNode:
        cfg = load_config(config, over=base)
        for settings in flags:
            override(cfg, settings)
        return cfg

    base = load_config(None, over=defaults)
    if init := asked_over(base).MODEL.INIT:
        for key, value in flatten(read_model_config(init)):
            if is_under(key, INHERITED) and not is_under(key, NOT_INHERITED):
                *sections, leaf = key.split(".")
                reduce(getitem, sections, base)[leaf] = value
    return asked_over(base)


def default_recipe(options: TrainOptions, earlier: CfgNode | None) -> str:
    """Adapting the shipped model, unless the options speak of another start or another kind of model."""
    asked = {key: str(value) for key, value in flatten(options.settings)}
    signs = [key for key in asked if is_under(key, ONLY_DETECTRON2)]
    signs += ["InstanceLevel"] * ("InstanceLevel" in asked.get("MODEL.ADAPTATION.LEVELS", ""))
    signs += ["PDAM"] * (asked.get("MODEL.META_ARCHITECTURE") == "PDAM")
    if earlier:
        return kind_of(earlier).adapting_recipe
    if signs:
        say(f"{signs[0]} belongs to Mask R-CNN, so the recipe is {MASK_RCNN.recipe}.")
        return MASK_RCNN.recipe
    is_from_scratch = options.init == FROM_SCRATCH or asked.get("MODEL.INIT") == ""
    return DENSE_KIND.recipe if is_from_scratch or "MODEL.DENSE.WIDTHS" in asked else DENSE_KIND.adapting_recipe


def choose_config(options: TrainOptions, resumed: Path | None = None) -> CfgNode:
    """A resumed run starts from its own config, so its flags need not be typed again."""
    import_modules(options.imports)
    stored = resumed / CONFIG_FILE if resumed and (resumed / CONFIG_FILE).exists() else None
    init = "" if options.init == FROM_SCRATCH else options.init
    flags = {
        "DATA.ROOT": options.data_root and Path(options.data_root).absolute(),
        "DATA.SOURCE": _dataset(options.source),
        "DATA.TARGET": _dataset(options.target),
        "DATA.LABELLED": _dataset(options.labelled),
        "DATA.TEST": _dataset(options.test),
        "DATA.SOURCE_PIXEL_SIZE": options.source_pixel_size,
        "DATA.TARGET_PIXEL_SIZE": options.target_pixel_size,
        "DATA.CHANNEL": options.channel,
        "MODEL.INIT": init if not init or init == SHIPPED_NAME else Path(init).absolute(),
        "DATA.STAIN": options.stain,
        "SEED": options.seed,
        "SCHEDULE": options.schedule,
    }
    given = [{key: value for key, value in flags.items() if value is not None}, options.settings]
    if options.config:
        cfg = layered_config(options.config, given)
    elif stored:  # it already holds what its starting model gave it
        cfg = load_config(str(stored), given[0])
        override(cfg, options.settings)
    else:
        cfg = layered_config(
            None, given, _defaults_for(options, dict(flatten(options.settings)).get("MODEL.INIT", init))
        )
    root = cfg.DATA.ROOT or os.environ.get("UDA_DATA", "")
    test_is_missing = is_named(cfg.DATA.TEST) and not (root and (Path(root) / cfg.DATA.TEST.partition(":")[0]).is_dir())
    if options.target and not options.test and test_is_missing:
        say(f"The config's test set {cfg.DATA.TEST} is not here, so there will be no scores. Give one with --test.")
        cfg.DATA.TEST = ""
    return cfg


def _dataset(spec: str | Path | None) -> str | None:
    """Folders are stored whole, so that a run resumes from any working directory."""
    if spec is None:
        return None
    return str(spec) if not spec or is_named(str(spec)) else str(Path(spec).absolute())


def _defaults_for(options: TrainOptions, init: str | Path | None) -> CfgNode:
    """With no config, a recipe that suits the starting model stands in place of the defaults."""
    earlier = read_model_config(init) if init else None
    cfg = load_config(default_recipe(options, earlier))
    if init is None and cfg.MODEL.INIT:
        earlier = read_model_config(cfg.MODEL.INIT)
    if earlier:
        _suit(cfg, earlier, options)
    return cfg


def _suit(cfg: CfgNode, earlier: CfgNode, options: TrainOptions) -> None:
    """With a target, adapt the model; with labels alone, fine-tune it on them."""
    if kind_of(earlier).task.whole_images:
        cfg.INPUT, cfg.SOLVER, cfg.SYNTHESIS.NAME = earlier.INPUT, earlier.SOLVER, ""
        cfg.INPUT.UNBALANCED = False
        cfg.DATA.SOURCE_MODALITY, cfg.DATA.TARGET_MODALITY = (
            earlier.DATA.SOURCE_MODALITY,
            earlier.DATA.TARGET_MODALITY,
        )
    share = kind_of(earlier).adapting_share
    cfg.SOLVER.MAX_ITER, cfg.SOLVER.BASE_LR = max(1, round(cfg.SOLVER.MAX_ITER * share)), cfg.SOLVER.BASE_LR * share
    given = {"DATA.SOURCE": options.source, "DATA.TARGET": options.target or options.labelled} | dict(
        flatten(options.settings)
    )
    if given["DATA.SOURCE"] or options.labelled:  # what true labels teach is kept whole
        cfg.SOLVER.KEPT_OF_START = 0.0
    if given["DATA.SOURCE"] and not given["DATA.TARGET"]:
        cfg.SYNTHESIS.NAME, cfg.TEACHER.ROUNDS = "", 0
        cfg.INPUT.SOURCE_DIAMETER, cfg.INPUT.SOURCE_SCALES, cfg.INPUT.SOURCE_STRETCH = (0.0, cfg.INPUT.SCALES, 1.3)
        # Corrected labels are of the model's own target, unless their files say otherwise.
        if earlier.DATA.TARGET_ZOOM:
            cfg.DATA.TARGET_PIXEL_SIZE, cfg.DATA.TARGET_ZOOM = earlier.DATA.TARGET_PIXEL_SIZE, earlier.DATA.TARGET_ZOOM
