# The inverted source as it is: no synthesis and no discriminator.
_BASE_: tnbc_cpu.yaml
SYNTHESIS: {NAME: ""}
MODEL: {ENCODER: {TARGET_NORM: false}, ADAPTATION: {LEVELS: []}}
