# The shipped model's second stage, from a run of nuclei.yaml: more restained patches, and poorer optics.
_BASE_: nuclei.yaml
DATA: {TARGET_MEGAPIXELS: 80}
INPUT: {RESTAINING: 0.5, RECOLOURING: 0.1, ARTEFACTS: 0.26, OPTICS: 0.4}
TEACHER: {ROUNDS: 1, START: 0.0, EARLIEST_STEP: 0, KEEP_SCORES: [0.6, 0.6]}
SOLVER: {MAX_ITER: 8500, BASE_LR: 2.0e-3, KEPT_OF_START: 0.2}
