# A dense model of twice the width learns by the default recipe, and is then distilled into one of the usual size.
_BASE_: dense.yaml
TEACHER: {WIDTHS: [32, 64, 128, 192]}
SOLVER: {MAX_ITER: 9000}
