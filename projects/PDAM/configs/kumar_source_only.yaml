# The inverted source as it is: no synthesis and no discriminator.
_BASE_: kumar_cpu.yaml
SYNTHESIS: {NAME: ""}
MODEL: {ENCODER: {TARGET_NORM: false}, ADAPTATION: {LEVELS: []}}
