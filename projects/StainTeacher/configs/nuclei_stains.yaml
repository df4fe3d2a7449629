# The shipped model's second stage, from a run of nuclei.yaml. With more restained patches, it keeps brown nuclei whole.
_BASE_: nuclei.yaml
DATA: {TARGET_MEGAPIXELS: 80}
INPUT: {RESTAINING: 0.6, RECOLOURING: 0.1, ARTEFACTS: 0.3}
TEACHER: {ROUNDS: 1, KEEP_SCORES: [0.6, 0.6]}
SOLVER: {MAX_ITER: 4000, BASE_LR: 1.5e-3, KEPT_OF_START: 0.3}
