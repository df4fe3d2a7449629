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
    "SEED": 0,  # of the weights and of every batch
    "SCHEDULE": 1.0,  # multiplies the length of every stage
    "VIS_PERIOD": 0,  # Detectron2's heads read it
    "DATA": {
        "ROOT": "",  # where named datasets lie; else $UDA_DATA
        "SOURCE": "",  # labelled images: a folder, or a name such as bbbc039
        "TARGET": "",  # unlabelled images to adapt to
        "LABELLED": "",  # images of the target with labels, if only in some regions
        "CHECK_LABELLED": True,  # refuse those labels if they leave out most of the nuclei that `nuclei` is sure of
        "DOTTED": "",  # images of the target with a GeoJSON point on most nuclei
        "TEST": "",  # labelled images on which the finished model is scored
        "CHANNEL": "",  # the nuclear one of several, by name or index
        "STAIN": "auto",  # of the target: he, ihc, brightfield or fluorescence; "any" for a model that expects none
        # The next five are found from the files when left at 0 or auto.
        "SOURCE_PIXEL_SIZE": 0.0,  # µm
        "TARGET_PIXEL_SIZE": 0.0,  # µm
        "SOURCE_MODALITY": "auto",  # fluorescence or brightfield
        "TARGET_MODALITY": "auto",  # likewise
        "TARGET_ZOOM": 0.0,  # enlarges target images so that their nuclei look as they do at 40×
        "TARGET_MEGAPIXELS": 24.0,  # a larger target is sampled
        "WORKERS": -1,  # loader processes; -1 chooses by the cores, the device and the model
    },
    "INPUT": {
        "FORMAT": "RGB",  # Detectron2 reads it; only RGB works
        "INVERT_FLUORESCENCE": True,  # show it dark on light, as stained nuclei are
        "UNBALANCED": False,  # a model of format 1 or 2 learnt from colours as they were stored, and still sees them so
        "SIZE": 160,  # px, the side of a patch
        "SIZE_FACTORS": (1.0,),  # each batch takes one of them
        "SOURCE_DIAMETER": 28.0,  # source images are scaled to this median nucleus, in px; 0 leaves them
        "SOURCE_SCALES": (0.4, 1.5),  # the range of zooms of source patches
        "SOURCE_STRETCH": 1.6,  # the most that one axis is stretched against the other
        "SCALES": (0.8, 1.25),  # of target and stored synthetic images
        "AUGMENTATION": 1.0,  # the strength of changes of stain, focus and noise
        "RESTAINING": 0.0,  # the share of labelled patches that are given another stain
        "ARTEFACTS": 0.0,  # and that get ink, a fold, dust, red cells or stained membranes
        "RECOLOURING": 0.0,  # and that take on the colours of another part of the target
        "OPTICS": 0.0,  # and that are defocused, fringed with colour, sharpened, or coarse and compressed
    },
    "SYNTHESIS": {
        "NAME": "",  # a registered synthesizer; with none, the source is used as it is
        "PATCHES": 1000,  # how many a synthesizer makes, if it stores them
        "SIZE": 256,  # px, the side of a patch
        "FEWEST_NUCLEI": 3,  # a source patch with fewer is drawn again
        "INPAINT": False,  # erase unlabelled nuclei from stored patches
        "INPAINT_WIDTH": 0,  # above 0, only blobs this many px wide, and stained like the labelled nuclei, are erased
        "CYCLEGAN": {
            "WIDTH": 64,  # channels of the generators' and critics' first layer
            "BLOCKS": 9,  # residual ones in a generator
            "OUTER_KERNEL": 7,  # px, of a generator's first and last convolution
            "PADDING": "reflect",  # of a generator's convolutions: reflect or zeros
            "CRITIC_HALVINGS": 3,  # how often a critic halves the image
            "SIZE": 256,  # px, the side of a patch
            "BATCH": 1,  # patches of each domain in a step
            "STEPS": 100_000,  # at --schedule 1
            "LR": 2e-4,  # Adam's learning rate
            "CYCLE_WEIGHT": 10.0,  # of the loss on going there and back
            "IDENTITY_WEIGHT": 5.0,  # of the loss on changing what is already of the right domain
            "POLARITY_WEIGHT": 5.0,  # of the loss on painting nuclei as background
            "CLUTTER": 0.0,  # above 0, source patches are cluttered this much, crowded and varied before translation
            "COVERAGE": 0.0,  # above 0, their nuclei cover at most this many times what a patch of the target's do
        },
        "RENDERER": {
            "DIAMETERS": (12.0, 40.0),  # px, the range of a population's nuclei
            "COVERAGE": (0.1, 0.6),  # the range of the share of a patch that they cover
            "DARKNESS": (0.65, 1.4),  # the range of their stain, against that of the image's own nuclei
            "TEXTURE": 1.0,  # the strength of chromatin, rims and nucleoli
            "MARGIN": 0.7,  # above 0, the stain fades before the outline, as people draw it
            "SOURCE_SHARE": 0.0,  # of its patches, which are the source's own and not rendered
            "SMEARS": 0.0,  # of the others, which are drawn cytology
            "SHEETS": 0.0,  # and of the rest, which are crowded epithelium
            "ODD_SHAPES": 0.0,  # the share of nuclei that are angular, bent or lobed
        },
    },
    "TEACHER": {
        "ROUNDS": 0,  # how often it labels the target; 0 is off
        "START": 0.2,  # the fraction of training done before the first round
        "EARLIEST_STEP": 0,  # no round comes before it, however short the schedule
        "RULE": "",  # a registered function that revises each image's pseudo-labels
        "VIEWS": 2,  # how many flips and turns are averaged
        "MASK_THRESHOLD": 0.0,  # of pseudo-labels, or 0 for TEST's. If it is low, outlines swell from round to round
        "KEEP_SCORES": (0.5, 0.75),  # in the first and the last round; detections above it are taught
        "DOUBT_SCORES": (0.2, 0.45),  # between the two, they are ignored
        "IGNORE_DOUBTFUL": True,  # if not, they are taught as background
        "SMOOTH_OUTLINES": False,  # of pseudo-labels; otherwise a student learns its teacher's spurs, and adds its own
        "GUIDE_INPAINTING": True,  # erase what it finds from the renderer's backgrounds
        "FADES": (1.0, 1.0, 0.7, 0.5),  # a copy of each image for each share of its nuclei's contrast
        "SCALES": (0.8, 1.4),  # the range of zooms of its patches
        "PASTING": 0.0,  # the share of real patches that get more of their image's nuclei pasted in
        "DECOYS": 0.0,  # and that get its background pasted in, in the shapes of nuclei
    },
    "MODEL": {
        "META_ARCHITECTURE": "PDAM",  # DenseSegmenter, PDAM (Mask R-CNN) or SemanticSegmenter
        "DEVICE": "auto",  # cpu or cuda; auto takes a GPU if there is one
        "PRECISION": "auto",  # fp32, bf16 or fp16; auto takes 16 bits where the hardware has them
        "INIT": "",  # a model file to start from
        "PIXEL_MEAN": (123.675, 116.28, 103.53),  # subtracted from the input of models on Detectron2
        "PIXEL_STD": (58.395, 57.12, 57.375),  # and what it is then divided by
        "SEMANTIC_ON": False,  # Mask R-CNN's semantic branch
        "ENCODER": {
            "TYPE": "TimmBackbone",  # a registered backbone
            "NAME": "resnet18.a1_in1k",  # a timm model
            "STAGES": 3,  # how many of its stages are used, from stride 4
            "PRETRAINED": True,  # whether it starts from its published weights
            "WEIGHTS": "",  # a local copy of the pretrained weights
            "FREEZE_NORM": False,  # its batch norms keep their statistics and weights
            "TARGET_NORM": False,  # after training, batch norm takes its statistics from the target alone
            "FROZEN_STAGES": 0,  # the stem and this many stages of a timm model do not learn
            "BARE_NORM": False,  # in a model of format 1, frozen norms have lost any activation that was part of them
        },
        "DENSE": {
            "WIDTHS": (16, 32, 64, 96),  # DenseSegmenter's channels at strides 2, 4, 8 and 16
            "DICE_WEIGHT": 0.0,  # of a Dice loss on the foreground, by which a patch with few nuclei counts in full
        },
        "DEFORMABLE": {
            "STAGES": (),  # of the encoder, whose 3×3 convolutions deform
            "MASK_HEAD": False,  # whether the mask head's do
            "MODULATED": True,  # each tap also has a learnt gate
            "OFFSET_GROUPS": 1,  # groups of channels, each with offsets of its own
        },
        "PCDF": {
            "SEPARABLE": False,  # depthwise-separable convolutions
            "FUSE_PREDICTIONS": False,  # mix the coarse logits into the fine ones
            "PRUNE_BELOW": 0.0,  # after training, remove channels whose mean gate is lower
            "KEPT_CHANNELS": (),  # what pruning left; a model file records it
        },
        "DAMFORMER": {
            "EDAM": True,  # position and channel attention on the deepest level
            "CWS": True,  # learnt weights for each branch's channels
            "EFF": True,  # fuse the shallow levels first, and the deepest last
        },
        "ADAPTATION": {
            "LEVELS": (),  # registered discriminators
            "LOSSES": (),  # registered losses on the features of both domains
            "REWEIGHT": True,  # scale each task loss by α, how much its source features pass for the target's
            "ALPHA_FLOOR": 0.5,  # the least α
            "ALPHA_CEILING": 1.5,  # and the most
            "RAMP": "gradient",  # α_da scales the domain "loss", the reversed "gradient", or "none"
            "REVERSAL_SCALE": 0.1,  # multiplies the reversed gradient
            "REGIONS": 8,  # of each image, for the instance level
            "IMAGE_WIDTHS": (64, 64, 64),  # channels of the image-level discriminator
            "SEMANTIC_WIDTHS": (16, 32, 32, 32),  # of the semantic one
            "SEMANTIC_STRIDE": 4,  # of the entropy map that it sees
            "INSTANCE_WIDTHS": (256, 64),  # of the instance-level one
        },
    },
    "SOLVER": {
        "MAX_ITER": 3000,  # steps at --schedule 1
        "STEPS_A_MEGAPIXEL": 0,  # above 0, a small target gets at most so many steps, lest it be learnt by heart
        "SOURCE_IMAGES": 2,  # a step, in each process
        "TARGET_IMAGES": 2,  # likewise
        "LABELLED_IMAGES": 3,  # likewise, from DATA.LABELLED
        "OPTIMIZER": "adamw",  # adamw, muon or sgd
        "BASE_LR": 1e-3,  # the highest learning rate
        "ENCODER_LR_FACTOR": 1.0,  # multiplies it for a pretrained encoder
        "MOMENTUM": 0.9,  # SGD's, or Adam's first beta
        "WEIGHT_DECAY": 0.01,  # of kernels, not of biases or norms
        "LR_SCHEDULE": "one_cycle",  # one_cycle or steps
        "WARMUP": 0.05,  # this and the next two are fractions of the steps
        "LR_DROPS": (),  # where `steps` divides the rate by ten
        "AVERAGE_OVER": 0.05,  # the span of the weights' moving average, which is the teacher and is saved
        "KEPT_OF_START": 0.0,  # the share of the starting model in the saved weights
        "FREEZE_NORMS": False,  # the starting model's batch norms keep their statistics, and still learn their weights
        "GRADIENT_CLIP": 5.0,  # the largest norm of a step's gradient; 0 is off
    },
    "TEST": {
        "DIAMETER": 0.0,  # above 0, each image with no pixel size is scaled until its nuclei are about this wide
        "TILE": 1024,  # px, at the model's scale
        "TILE_MARGIN": 48,  # px, by which tiles overlap on each side
        "VIEWS": 1,  # how many flips and turns are averaged
        "OBJECTNESS_FLOOR": 0.2,  # Mask R-CNN drops proposals below it
        "SCORE_THRESHOLD": 0.5,  # DenseSegmenter's; Mask R-CNN has MODEL.ROI_HEADS.SCORE_THRESH_TEST
        "MASK_THRESHOLD": 0.5,  # the foreground probability at which outlines are drawn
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
