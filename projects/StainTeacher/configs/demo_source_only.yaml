# The demo's "before": it learns from the fluorescence as it is.
_BASE_: demo.yaml
DATA: {TARGET_MODALITY: brightfield}
INPUT: {INVERT_FLUORESCENCE: false}
SYNTHESIS: {NAME: ""}
TEACHER: {ROUNDS: 0}
