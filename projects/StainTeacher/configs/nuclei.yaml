# The shipped model. It sees only images and labels whose terms allow any use. A name given again is drawn more often.
_BASE_: dense.yaml
DATA:
  SOURCE: "nuinsseg:train+tnbc:train+tnbc:train+tnbc:train+tnbc:train+tnbc:train+bbbc038:stained\
    +dapi:train+dapi:train+dapi:train+dapi:train+dapi:train+dapi:train+dapi:train+dapi:train+dapi:train+dapi:train\
    +bbbc038:fluorescence+bbbc039:train"
  TARGET: "m2c:train+unlabelled:brecahad+unlabelled:pas+formats/cmu-1-small-region.svs+skimage"
  DOTTED: "m2c:train"
  STAIN: any
  TARGET_MEGAPIXELS: 400
INPUT:
  IGNORE_UNLABELLED: true
  SOURCE_DIAMETER: 25
  SOURCE_SCALES: [0.45, 1.6]
  RESTAINING: 0.35
  RECOLOURING: 0.2
  ARTEFACTS: 0.22
SYNTHESIS:
  RENDERER: {SOURCE_SHARE: 0.6, SMEARS: 0.17, ODD_SHAPES: 0.25, DIAMETERS: [9, 50], DARKNESS: [0.6, 2.0]}
TEACHER:
  ROUNDS: 6
  START: 0.1
  KEEP_SCORES: [0.62, 0.72]
  DOUBT_SCORES: [0.25, 0.4]
  MASK_THRESHOLD: 0.58
  SCALES: [0.7, 1.6]
  PASTING: 0.5
  DECOYS: 0.3
  SMOOTH_OUTLINES: true
TEST: {SCORE_THRESHOLD: 0.63, MASK_THRESHOLD: 0.52}
SOLVER: {MAX_ITER: 26000, SOURCE_IMAGES: 9, TARGET_IMAGES: 7}
