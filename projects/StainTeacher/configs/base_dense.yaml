# What dense.yaml and adapt.yaml share. It has no TEST section, so that a starting model keeps its own thresholds.
DATA: {TARGET_MEGAPIXELS: 16}
INPUT: {SIZE: 128}
SYNTHESIS: {NAME: StainRenderer, RENDERER: {DIAMETERS: [10, 36]}}
TEACHER:
  ROUNDS: 6
  START: 0.15
  EARLIEST_STEP: 300  # a model that finds nothing yet would teach itself that there is nothing
  KEEP_SCORES: [0.65, 0.7]
  DOUBT_SCORES: [0.3, 0.45]
  GUIDE_INPAINTING: false
  FADES: [1.0]
  PASTING: 0.7
MODEL: {META_ARCHITECTURE: DenseSegmenter}
SOLVER: {MAX_ITER: 4500, OPTIMIZER: muon, BASE_LR: 6.0e-3, WEIGHT_DECAY: 0.05, SOURCE_IMAGES: 4, TARGET_IMAGES: 4}
