# `uda demo`: every part on, from random weights, in a few minutes on the phantom.
_BASE_: base_cpu.yaml
INPUT: {SIZE: 96, SOURCE_DIAMETER: 0, SOURCE_SCALES: [0.6, 1.0], SOURCE_STRETCH: 1.2, AUGMENTATION: 0.5}
SYNTHESIS:
  PATCHES: 200
  SIZE: 128
  CYCLEGAN: {SIZE: 64, STEPS: 600, LR: 8.0e-4}
MODEL:
  ENCODER: {NAME: resnet10t, PRETRAINED: false}
  ROI_HEADS: {BATCH_SIZE_PER_IMAGE: 32}
SOLVER: {MAX_ITER: 400, BASE_LR: 2.0e-3}
TEST: {VIEWS: 1, MASK_THRESHOLD: 0.5}
