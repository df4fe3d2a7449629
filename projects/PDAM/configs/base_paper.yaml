# The published recipe. It wants a GPU. The CycleGAN's and the discriminators' sizes are uda's defaults.
INPUT: {SIZE: 256}
SYNTHESIS:
  NAME: CycleGANSynthesizer
  PATCHES: 10000
  INPAINT: true
MODEL:
  SEMANTIC_ON: true
  ENCODER: {NAME: resnet101.a1_in1k, STAGES: 4}
  FPN: {OUT_CHANNELS: 256, NORM: GN}
  ANCHOR_GENERATOR: {SIZES: [[16], [32], [64], [128]]}
  RPN: {IN_FEATURES: [p2, p3, p4, p5], IOU_THRESHOLDS: [0.3, 0.7], PRE_NMS_TOPK_TRAIN: 2000, POST_NMS_TOPK_TRAIN: 1000}
  ROI_HEADS: {IN_FEATURES: [p2, p3, p4, p5], BATCH_SIZE_PER_IMAGE: 512, POSITIVE_FRACTION: 0.25}
  ROI_BOX_HEAD: {FC_DIM: 1024, POOLER_SAMPLING_RATIO: 2}
  ROI_MASK_HEAD: {NUM_CONV: 4, CONV_DIM: 256, NORM: GN, POOLER_SAMPLING_RATIO: 2}
  SEM_SEG_HEAD: {IN_FEATURES: [p2, p3, p4, p5], CONVS_DIM: 128, NORM: GN}
  ADAPTATION:
    LEVELS: [ImageLevel, SemanticLevel, InstanceLevel]
    REGIONS: 32
SOLVER:
  SOURCE_IMAGES: 1
  TARGET_IMAGES: 1
  OPTIMIZER: sgd
  BASE_LR: 1.0e-3
  WEIGHT_DECAY: 1.0e-4
  LR_SCHEDULE: steps
  AVERAGE_OVER: 0.0
# GroupNorm's statistics depend on the extent, so tiles stay near the training size.
TEST: {TILE: 352}
