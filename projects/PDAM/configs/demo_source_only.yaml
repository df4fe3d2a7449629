# The baseline of demo.yaml: it learns from the fluorescence as it is.
_BASE_: demo.yaml
INPUT: {INVERT_FLUORESCENCE: false}
SYNTHESIS: {NAME: ""}
MODEL: {ADAPTATION: {LEVELS: []}}
