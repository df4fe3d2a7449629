# The discriminators where much is left for them to do: no CycleGAN and no stain jitter.
config: pdam/tnbc_cpu
settings:
  DATA.TEST: "tnbc:train"
  SYNTHESIS.NAME: ""
  INPUT.AUGMENTATION: 0
  MODEL.ADAPTATION.REWEIGHT: false
  SOLVER.MAX_ITER: 700
  TEST.VIEWS: 1
seeds: 3
reference: control
rows:
  control: {MODEL.ADAPTATION.REVERSAL_SCALE: 0}  # the same batches, and so the same batch norm
  discriminators: {}
