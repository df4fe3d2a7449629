"""Every setting and its default. Where Detectron2 is installed, MODEL also has its keys for the Mask R-CNN parts.

Stored runs rely on these values, so none ever changes: a recipe is a config, and a new setting defaults to what
happened without it.
"""

from importlib.util import find_spec
from typing import Any

from fvcore.common.config import CfgNode

KEPT_FROM_DETECTRON2 = [
    "ANCHOR_GENERATOR",
    "BACKBONE",
    "FPN",
    "KEYPOINT_ON",
    "MASK_ON",
    "PROPOSAL_GENERATOR",
    "RESNETS",
    "ROI_BOX_HEAD",
    "ROI_HEADS",
    "ROI_MASK_HEAD",
    "RPN",
    "SEM_SEG_HEAD",
]

DEFAULTS: dict[str, Any] = {
    "SEED": 0,
    "SCHEDULE": 1.0,  # multiplies the length of every stage
    "VIS_PERIOD": 0,  # Detectron2's heads read it
    "DATA": {
        "ROOT": "",
        "SOURCE": "",
        "TARGET": "",
        "LABELLED": "",  # images of the target with labels, if only in some regions
        "CHECK_LABELLED": True,  # refuse those labels if they leave out most of the nuclei that `nuclei` is sure of
        "DOTTED": "",  # images of the target with a GeoJSON point on every nucleus
        "TEST": "",
        "CHANNEL": "",
        "STAIN": "auto",  # of the target: he, ihc, brightfield or fluorescence; "any" for a model that expects none
        # The next five are found from the files when left at 0 or auto.
        "SOURCE_PIXEL_SIZE": 0.0,
        "TARGET_PIXEL_SIZE": 0.0,
        "SOURCE_MODALITY": "auto",
        "TARGET_MODALITY": "auto",
        "TARGET_ZOOM": 0.0,  # enlarges target images so that their nuclei look as they do at 40×
        "TARGET_MEGAPIXELS": 24.0,  # a larger target is sampled
        "WORKERS": -1,  # loader processes; -1 chooses by the cores, the device and the model
    },
    "INPUT": {
        "FORMAT": "RGB",
        "INVERT_FLUORESCENCE": True,
        "UNBALANCED": False,  # a model of format 1 or 2 learnt from colours as they were stored, and still sees them so
        "SIZE": 160,
        "SIZE_FACTORS": (1.0,),  # each batch takes one of them
        "SOURCE_DIAMETER": 28.0,  # source images are scaled to this median nucleus, in px; 0 leaves them
        "IGNORE_UNLABELLED": False,  # in a brightfield source, stained blobs with no label are not taught as background
        "SOURCE_SCALES": (0.4, 1.5),
        "SOURCE_STRETCH": 1.6,
        "SCALES": (0.8, 1.25),  # of target and stored synthetic images
        "AUGMENTATION": 1.0,
        "RESTAINING": 0.0,  # the share of labelled patches that are given another stain
        "ARTEFACTS": 0.0,  # and that get ink, a fold, dust, red cells or stained membranes
        "RECOLOURING": 0.0,  # and that take on the colours of another part of the target
    },
    "SYNTHESIS": {
        "NAME": "",  # a registered synthesizer; with none, the source is used as it is
        "PATCHES": 1000,
        "SIZE": 256,
        "FEWEST_NUCLEI": 3,
        "INPAINT": False,
        "INPAINT_WIDTH": 0,  # above 0, only blobs this many px wide, and stained like the labelled nuclei, are erased
        "CYCLEGAN": {
            "WIDTH": 64,
            "BLOCKS": 9,
            "OUTER_KERNEL": 7,
            "PADDING": "reflect",
            "CRITIC_HALVINGS": 3,
            "SIZE": 256,
            "BATCH": 1,
            "STEPS": 100_000,
            "LR": 2e-4,
            "CYCLE_WEIGHT": 10.0,
            "IDENTITY_WEIGHT": 5.0,
            "POLARITY_WEIGHT": 5.0,
            "CLUTTER": 0.0,  # above 0, source patches are cluttered this much, crowded and varied before translation
            "COVERAGE": 0.0,  # above 0, their nuclei cover at most this many times what a patch of the target's do
        },
        "RENDERER": {
            "DIAMETERS": (12.0, 40.0),
            "COVERAGE": (0.1, 0.6),
            "DARKNESS": (0.65, 1.4),
            "TEXTURE": 1.0,
            "MARGIN": 0.7,
            "SOURCE_SHARE": 0.0,  # of its patches, which are the source's own and not rendered
            "SMEARS": 0.0,  # of the others, which are drawn cytology
            "SHEETS": 0.0,  # and of the rest, which are crowded epithelium
            "ODD_SHAPES": 0.0,  # the share of nuclei that are angular, bent or lobed
        },
    },
    "TEACHER": {
        "ROUNDS": 0,
        "START": 0.2,  # the fraction of training done before the first round
        "EARLIEST_STEP": 0,  # no round comes before it, however short the schedule
        "RULE": "",  # a registered function that revises each image's pseudo-labels
        "VIEWS": 2,
        "MASK_THRESHOLD": 0.0,  # of pseudo-labels, or 0 for TEST's. If it is low, outlines swell from round to round
        "KEEP_SCORES": (0.5, 0.75),  # in the first and the last round; detections above it are taught
        "DOUBT_SCORES": (0.2, 0.45),  # between the two, they are ignored
        "IGNORE_DOUBTFUL": True,
        "SMOOTH_OUTLINES": False,  # of pseudo-labels; otherwise a student learns its teacher's spurs, and adds its own
        "GUIDE_INPAINTING": True,
        "FADES": (1.0, 1.0, 0.7, 0.5),  # a copy of each image for each share of its nuclei's contrast
        "SCALES": (0.8, 1.4),
        "PASTING": 0.0,  # the share of real patches that get more of their image's nuclei pasted in
        "DECOYS": 0.0,  # and that get its background pasted in, in the shapes of nuclei
    },
    "MODEL": {
        "META_ARCHITECTURE": "PDAM",
        "DEVICE": "auto",
        "PRECISION": "auto",
        "INIT": "",  # a model file to start from
        "PIXEL_MEAN": (123.675, 116.28, 103.53),
        "PIXEL_STD": (58.395, 57.12, 57.375),
        "SEMANTIC_ON": False,
        "ENCODER": {
            "TYPE": "TimmBackbone",
            "NAME": "resnet18.a1_in1k",
            "STAGES": 3,
            "PRETRAINED": True,
            "WEIGHTS": "",  # a local copy of the pretrained weights
            "FREEZE_NORM": False,
            "TARGET_NORM": False,  # after training, batch norm takes its statistics from the target alone
            "FROZEN_STAGES": 0,  # the stem and this many stages of a timm model do not learn
            "BARE_NORM": False,  # in a model of format 1, frozen norms have lost any activation that was part of them
        },
        "DENSE": {"WIDTHS": (16, 32, 64, 96)},  # DenseSegmenter's channels at strides 2, 4, 8 and 16
        "DEFORMABLE": {"STAGES": (), "MASK_HEAD": False, "MODULATED": True, "OFFSET_GROUPS": 1},
        "PCDF": {
            "SEPARABLE": False,
            "FUSE_PREDICTIONS": False,
            "PRUNE_BELOW": 0.0,  # after training, remove channels whose mean gate is lower
            "KEPT_CHANNELS": (),  # what pruning left; a model file records it
        },
        "DAMFORMER": {"EDAM": True, "CWS": True, "EFF": True},
        "ADAPTATION": {
            "LEVELS": (),  # registered discriminators
            "LOSSES": (),  # registered losses on the features of both domains
            "REWEIGHT": True,
            "ALPHA_FLOOR": 0.5,
            "ALPHA_CEILING": 1.5,
            "RAMP": "gradient",  # α_da scales the domain "loss", the reversed "gradient", or "none"
            "REVERSAL_SCALE": 0.1,
            "REGIONS": 8,  # of each image, for the instance level
            "IMAGE_WIDTHS": (64, 64, 64),
            "SEMANTIC_WIDTHS": (16, 32, 32, 32),
            "SEMANTIC_STRIDE": 4,
            "INSTANCE_WIDTHS": (256, 64),
        },
    },
    "SOLVER": {
        "MAX_ITER": 3000,
        "STEPS_A_MEGAPIXEL": 0,  # above 0, a small target gets at most so many steps, lest it be learnt by heart
        "SOURCE_IMAGES": 2,  # a step, in each process
        "TARGET_IMAGES": 2,
        "LABELLED_IMAGES": 3,
        "OPTIMIZER": "adamw",
        "BASE_LR": 1e-3,
        "ENCODER_LR_FACTOR": 1.0,
        "MOMENTUM": 0.9,
        "WEIGHT_DECAY": 0.01,
        "LR_SCHEDULE": "one_cycle",
        "WARMUP": 0.05,  # this and the next two are fractions of the steps
        "LR_DROPS": (),
        "AVERAGE_OVER": 0.05,
        "KEPT_OF_START": 0.0,  # the share of the starting model in the saved weights
        "GRADIENT_CLIP": 5.0,
    },
    "TEST": {
        "DIAMETER": 0.0,  # above 0, each image with no pixel size is scaled until its nuclei are about this wide
        "TILE": 1024,
        "TILE_MARGIN": 48,
        "VIEWS": 1,
        "OBJECTNESS_FLOOR": 0.2,
        "SCORE_THRESHOLD": 0.5,  # DenseSegmenter's; Mask R-CNN has MODEL.ROI_HEADS.SCORE_THRESH_TEST
        "MASK_THRESHOLD": 0.5,
        "DETECTIONS_PER_IMAGE": 3000,  # binds only Detectron2's own inference, never uda's
    },
}

# Detectron2's defaults suit COCO. These make the small Mask R-CNN for nuclei.
NUCLEI_MODEL = {
    "MASK_ON": True,
    "BACKBONE": {"NAME": "build_fpn_backbone"},
    "FPN": {"OUT_CHANNELS": 64},
    "ANCHOR_GENERATOR": {"SIZES": [[12, 20], [32, 48]], "ASPECT_RATIOS": [[0.5, 1.0, 2.0]], "OFFSET": 0.5},
    "PROPOSAL_GENERATOR": {"NAME": "BatchedRPN"},
    "RPN": {
        "IN_FEATURES": ["p2", "p3"],
        "IOU_THRESHOLDS": [0.3, 0.6],
        "PRE_NMS_TOPK_TRAIN": 600,
        "POST_NMS_TOPK_TRAIN": 200,
        "PRE_NMS_TOPK_TEST": 12_000,
        "POST_NMS_TOPK_TEST": 6000,
    },
    "ROI_HEADS": {
        "NAME": "BatchedROIHeads",
        "NUM_CLASSES": 1,
        "IN_FEATURES": ["p2"],
        "BATCH_SIZE_PER_IMAGE": 64,
        "POSITIVE_FRACTION": 0.375,
        "SCORE_THRESH_TEST": 0.5,
        "NMS_THRESH_TEST": 0.3,
    },
    "ROI_BOX_HEAD": {
        "NAME": "FastRCNNConvFCHead",
        "NUM_FC": 2,
        "FC_DIM": 256,
        "POOLER_RESOLUTION": 7,
        "POOLER_SAMPLING_RATIO": 1,
    },
    "ROI_MASK_HEAD": {"NUM_CONV": 2, "CONV_DIM": 64, "POOLER_SAMPLING_RATIO": 1},
    "SEM_SEG_HEAD": {"IN_FEATURES": ["p2", "p3"], "NUM_CLASSES": 2, "CONVS_DIM": 32, "NORM": ""},
}


def default_config() -> CfgNode:
    cfg = CfgNode(DEFAULTS)
    if find_spec("detectron2"):
        from detectron2.config import get_cfg

        stock = get_cfg().MODEL
        stock.merge_from_other_cfg(type(stock)(NUCLEI_MODEL))
        cfg.MODEL.update({key: stock[key] for key in KEPT_FROM_DETECTRON2})
    return cfg
