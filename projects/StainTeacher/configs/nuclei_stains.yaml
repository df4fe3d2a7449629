# The shipped model's second stage, from a run of nuclei.yaml. With more restained patches, it finds more brown nuclei.
_BASE_: nuclei.yaml
DATA: {TARGET_MEGAPIXELS: 60}
INPUT: {RESTAINING: 0.7, RECOLOURING: 0.05}
TEACHER: {ROUNDS: 1, START: 0.0, EARLIEST_STEP: 0, VIEWS: 4}
SOLVER: {MAX_ITER: 2500, BASE_LR: 1.5e-3, KEPT_OF_START: 0.5}
