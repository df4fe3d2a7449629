# CyC-PDAM with every part on, sized for two cores. The small Mask R-CNN is uda's default model.
SYNTHESIS:
  NAME: CycleGANSynthesizer
  PATCHES: 1200
  SIZE: 224
  INPAINT: true
  CYCLEGAN: {WIDTH: 16, BLOCKS: 3, OUTER_KERNEL: 3, PADDING: zeros, CRITIC_HALVINGS: 2, SIZE: 96, STEPS: 4000, CLUTTER: 0.3, LR: 4.0e-4}
MODEL:
  SEMANTIC_ON: true
  ROI_HEADS: {SCORE_THRESH_TEST: 0.4}
  ADAPTATION:
    LEVELS: [ImageLevel, SemanticLevel, InstanceLevel]
SOLVER: {MAX_ITER: 2500}
TEST: {VIEWS: 4, MASK_THRESHOLD: 0.6}
