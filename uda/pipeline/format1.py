"""The stage keys of format 1, which hashed every setting that it had. Runs that hold them still resume."""

from collections.abc import Iterable, Mapping

from fvcore.common.config import CfgNode

from uda.config.effects import INCIDENTAL, is_under
from uda.config.files import as_plain, flatten, nested
from uda.defaults import KEPT_FROM_DETECTRON2
from uda.provenance.digests import fingerprint

NAMES_BY_SECTION = {
    "": "SEED SCHEDULE VIS_PERIOD",
    "DATA": "ROOT SOURCE TARGET TEST CHANNEL SOURCE_PIXEL_SIZE TARGET_PIXEL_SIZE SOURCE_MODALITY "
    "TARGET_MODALITY TARGET_ZOOM TARGET_MEGAPIXELS WORKERS",
    "INPUT": "FORMAT INVERT_FLUORESCENCE SIZE SIZE_FACTORS SOURCE_DIAMETER SOURCE_SCALES "
    "SOURCE_STRETCH SCALES AUGMENTATION",
    "SYNTHESIS": "NAME PATCHES SIZE FEWEST_NUCLEI INPAINT",
    "SYNTHESIS.CYCLEGAN": "WIDTH BLOCKS OUTER_KERNEL PADDING CRITIC_HALVINGS SIZE BATCH STEPS LR CYCLE_WEIGHT "
    "IDENTITY_WEIGHT POLARITY_WEIGHT CLUTTER",
    "SYNTHESIS.RENDERER": "DIAMETERS COVERAGE DARKNESS TEXTURE MARGIN",
    "TEACHER": "ROUNDS START VIEWS KEEP_SCORES DOUBT_SCORES IGNORE_DOUBTFUL GUIDE_INPAINTING FADES SCALES",
    "MODEL": "META_ARCHITECTURE DEVICE PRECISION INIT PIXEL_MEAN PIXEL_STD SEMANTIC_ON",
    "MODEL.ENCODER": "TYPE NAME STAGES PRETRAINED WEIGHTS FREEZE_NORM",
    "MODEL.DEFORMABLE": "STAGES MASK_HEAD MODULATED OFFSET_GROUPS",
    "MODEL.PCDF": "SEPARABLE FUSE_PREDICTIONS PRUNE_BELOW KEPT_CHANNELS",
    "MODEL.DAMFORMER": "EDAM CWS EFF",
    "MODEL.ADAPTATION": "LEVELS REWEIGHT ALPHA_FLOOR ALPHA_CEILING RAMP REVERSAL_SCALE REGIONS IMAGE_WIDTHS "
    "SEMANTIC_WIDTHS SEMANTIC_STRIDE INSTANCE_WIDTHS",
    "SOLVER": "MAX_ITER SOURCE_IMAGES TARGET_IMAGES OPTIMIZER BASE_LR ENCODER_LR_FACTOR MOMENTUM "
    "WEIGHT_DECAY LR_SCHEDULE WARMUP LR_DROPS AVERAGE_OVER GRADIENT_CLIP",
    "TEST": "TILE TILE_MARGIN VIEWS OBJECTNESS_FLOOR MASK_THRESHOLD DETECTIONS_PER_IMAGE",
}
NAMES = (
    *(f"{section}.{name}".lstrip(".") for section, names in NAMES_BY_SECTION.items() for name in names.split()),
    *(f"MODEL.{name}" for name in KEPT_FROM_DETECTRON2),
)


def covers(changed: Iterable[str]) -> bool:
    return all(is_under(key, NAMES) for key in changed)


def stage_keys(cfg: CfgNode, digests: Mapping[str, str]) -> tuple[str, str, str]:
    """Of the CycleGAN, the synthetic patches and the training."""
    flat = {key: value for key, value in flatten(as_plain(cfg)) if is_under(key, NAMES) and key not in INCIDENTAL}
    old = nested(flat)
    synthesis = {key: value for key, value in old["SYNTHESIS"].items() if key != "INPAINT"}
    common = (
        [digests.get(role) for role in ("source", "target")],
        old["DATA"],
        {key: value for key, value in old["INPUT"].items() if key not in ("SIZE", "SIZE_FACTORS", "AUGMENTATION")},
        *(flat[key] for key in ("SEED", "SCHEDULE", "MODEL.PRECISION", "SYNTHESIS.FEWEST_NUCLEI")),
    )
    trained_on = {role: digest for role, digest in digests.items() if role != "test"}
    return fingerprint(common, synthesis["CYCLEGAN"]), fingerprint(common, synthesis), fingerprint(flat, trained_on)
