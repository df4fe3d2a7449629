# The ceiling: the same model and schedule, taught by the target's own training labels.
_BASE_: kumar_source_only.yaml
DATA: {SOURCE: "kumar:train"}
INPUT: {SOURCE_DIAMETER: 0, SOURCE_SCALES: [0.8, 1.25], SOURCE_STRETCH: 1.3}
