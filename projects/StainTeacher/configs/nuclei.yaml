# The shipped model. It sees only images and labels whose terms allow any use.
_BASE_: dense.yaml
DATA:
  SOURCE: "nuinsseg:train*2+tnbc:train*10+dapi:train*10+bbbc038:stained+bbbc038:fluorescence+bbbc039:train"
  TARGET: "m2c:train+unlabelled:brecahad+unlabelled:pas+formats/cmu-1-small-region.svs+skimage"
  DOTTED: "m2c:train"
  STAIN: any
  TARGET_MEGAPIXELS: 400
INPUT:
  SOURCE_DIAMETER: 25
  SOURCE_SCALES: [0.45, 1.6]
  AUGMENTATION: 0.7
  RESTAINING: 0.38
  RECOLOURING: 0.25
  ARTEFACTS: 0.26
SYNTHESIS:
  RENDERER: {SOURCE_SHARE: 0.68, SMEARS: 0.22, SHEETS: 0.15, ODD_SHAPES: 0.25, DIAMETERS: [9, 50], DARKNESS: [0.6, 2.0]}
TEACHER:
  ROUNDS: 3
  START: 0.25  # it must first learn to read the dots
  VIEWS: 4
  KEEP_SCORES: [0.58, 0.6]
  DOUBT_SCORES: [0.2, 0.25]
  MASK_THRESHOLD: 0.54
  SCALES: [0.55, 1.5]
  PASTING: 0.5
  DECOYS: 0.3
  SMOOTH_OUTLINES: true
MODEL: {DENSE: {DICE_WEIGHT: 1.0}}
TEST: {SCORE_THRESHOLD: 0.63, MASK_THRESHOLD: 0.52, TILE: 1536}
SOLVER: {MAX_ITER: 44000, BASE_LR: 4.5e-3, SOURCE_IMAGES: 9, TARGET_IMAGES: 7}
