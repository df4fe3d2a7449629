# The default model, trained for longer on patches that vary more.
_BASE_: dense.yaml
INPUT: {AUGMENTATION: 1.2, RECOLOURING: 0.5}
TEACHER:
  ROUNDS: 8
  START: 0.1
  MASK_THRESHOLD: 0.66
  KEEP_SCORES: [0.65, 0.8]
  DOUBT_SCORES: [0.2, 0.3]
  DECOYS: 0.6
  SMOOTH_OUTLINES: true
SOLVER: {MAX_ITER: 4000, BASE_LR: 8.0e-3, SOURCE_IMAGES: 8, TARGET_IMAGES: 8}
# A model is less sure of images that it has not seen than its teacher was of the target.
TEST: {SCORE_THRESHOLD: 0.62, MASK_THRESHOLD: 0.55}
