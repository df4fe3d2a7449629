# The default recipe when it starts from a trained model, as `uda train --target` does from `nuclei`.
_BASE_: base_dense.yaml
INPUT: {ARTEFACTS: 0.1}
TEACHER: {ROUNDS: 3, START: 0.0, EARLIEST_STEP: 0}
MODEL: {INIT: nuclei}
SOLVER: {MAX_ITER: 1500, STEPS_A_MEGAPIXEL: 600, BASE_LR: 2.0e-3}
