# `uda demo`: the default recipe, as short as the phantom allows.
_BASE_: dense.yaml
TEACHER: {ROUNDS: 3, START: 0.4}
SOLVER: {MAX_ITER: 400}
