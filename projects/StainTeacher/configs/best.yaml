# The default recipe, three times as long. Its model is as fast.
_BASE_: dense.yaml
TEACHER: {ROUNDS: 10, START: 0.1}
SOLVER: {MAX_ITER: 13500}
