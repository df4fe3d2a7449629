# DAMFormer's decoder, narrowed, on a small ConvNeXt at a size that two cores can train.
_BASE_: base_polyp.yaml
INPUT: {SIZE: 224, SIZE_FACTORS: [0.85, 1.0]}
MODEL:
  ENCODER: {NAME: convnext_atto.d2_in1k}
  SEM_SEG_HEAD: {CONVS_DIM: 32}
SOLVER: {MAX_ITER: 7000, SOURCE_IMAGES: 6, TARGET_IMAGES: 3, BASE_LR: 1.5e-3, ENCODER_LR_FACTOR: 0.2}
TEST: {VIEWS: 4}
