# The discriminators where much is left for them to do: no CycleGAN and no stain jitter.
config: pdam/tnbc_cpu
settings:
  DATA.TEST: "tnbc:train"
  SYNTHESIS.NAME: ""
  INPUT.AUGMENTATION: 0
  MODEL: {ENCODER.TARGET_NORM: false, ADAPTATION: {REWEIGHT: false, REVERSAL_SCALE: 0.1}}
  SOLVER: {MAX_ITER: 500, OPTIMIZER: adamw, BASE_LR: 1.0e-3}
  TEST.VIEWS: 1
seeds: 3
targets:  # each has its own control
  SGD: {SOLVER: {OPTIMIZER: sgd, BASE_LR: 0.02, WEIGHT_DECAY: 1.0e-4}}
  AdamW: {}
  AdamW, frozen norm: {MODEL.ENCODER.FREEZE_NORM: true, SOLVER.ENCODER_LR_FACTOR: 0.1}
reference: control
rows:
  control: {MODEL.ADAPTATION.REVERSAL_SCALE: 0}  # the same batches, and so the same batch norm
  discriminators: {}
  reversal 1: {MODEL.ADAPTATION.REVERSAL_SCALE: 1.0}
  closer look: {MODEL.ADAPTATION: {REGIONS: 24, SEMANTIC_STRIDE: 2}}
  re-weighted: {MODEL.ADAPTATION.REWEIGHT: true}
