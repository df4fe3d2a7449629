# The field's recipe for polyps, which DAMFormer and PCDF share.
DATA: {SOURCE: "polyp:train", TEST: "polyp:test", SOURCE_MODALITY: brightfield, TARGET_MODALITY: brightfield, TARGET_MEGAPIXELS: 100}
INPUT: {SIZE: 352, SIZE_FACTORS: [0.75, 1.0, 1.25], SOURCE_SCALES: [0.9, 1.4], SOURCE_STRETCH: 1.2, SCALES: [0.9, 1.4]}
MODEL:
  META_ARCHITECTURE: SemanticSegmenter
  MASK_ON: false
  BACKBONE: {NAME: build_encoder}
  ENCODER: {STAGES: 4}
  SEM_SEG_HEAD: {NAME: DAMFormerHead, IN_FEATURES: [], CONVS_DIM: 256}
SOLVER: {MAX_ITER: 9000, SOURCE_IMAGES: 16, BASE_LR: 1.0e-4}
