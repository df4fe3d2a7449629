# `uda demo`: the default recipe, as short as the phantom allows.
_BASE_: dense.yaml
TEACHER: {ROUNDS: 2}
SOLVER: {MAX_ITER: 500}
TEST: {SCORE_THRESHOLD: 0.7}
