# CyC-PDAM with every part on, sized for two cores. The small Mask R-CNN is uda's default model.
SYNTHESIS:
  NAME: CycleGANSynthesizer
  PATCHES: 1500
  SIZE: 224
  INPAINT: true
  CYCLEGAN: {WIDTH: 16, BLOCKS: 3, OUTER_KERNEL: 3, PADDING: zeros, CRITIC_HALVINGS: 2, SIZE: 96, STEPS: 4000, CLUTTER: 0.3, LR: 4.0e-4}
MODEL:
  SEMANTIC_ON: true
  ADAPTATION:
    LEVELS: [ImageLevel, SemanticLevel, InstanceLevel]
SOLVER: {MAX_ITER: 5000, SOURCE_IMAGES: 2, TARGET_IMAGES: 2}
TEST: {VIEWS: 4}
