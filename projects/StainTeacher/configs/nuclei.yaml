# The shipped model. It sees labels only of fluorescence, and only images whose terms allow any use.
_BASE_: dense.yaml
DATA:
  SOURCE: "dapi:train+dapi:train+dapi:train+bbbc038:fluorescence+bbbc039:train"
  TARGET: "tnbc:train+bbbc038:stained+formats/cmu-1-small-region.svs+skimage"
  STAIN: any
  TARGET_MEGAPIXELS: 24
INPUT: {RESTAINING: 0.65, ARTEFACTS: 0.14}
SYNTHESIS: {RENDERER: {SOURCE_SHARE: 0.25, DIAMETERS: [10, 42]}}
TEACHER: {ROUNDS: 8, START: 0.08, KEEP_SCORES: [0.6, 0.65], DOUBT_SCORES: [0.25, 0.35]}
TEST: {SCORE_THRESHOLD: 0.55, MASK_THRESHOLD: 0.63}
SOLVER: {MAX_ITER: 20000}
