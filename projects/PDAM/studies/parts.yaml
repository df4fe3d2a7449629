# Each part of the preset taken out, on a short schedule. It scores on the training split, as design must.
config: pdam/kumar_cpu
settings: {DATA.TEST: "kumar:train", SOLVER.MAX_ITER: 500, TEST.VIEWS: 1}
seeds: 3
reference: full
rows:
  full: {}
  # The discriminators still watch, so the batches, the batch norm and the task weights are the same.
  no reversal: {MODEL.ADAPTATION.REVERSAL_SCALE: 0}
  no re-weighting: {MODEL.ADAPTATION.REWEIGHT: false}
  no inpainting: {SYNTHESIS.INPAINT: false}
