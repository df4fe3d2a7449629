# Whether another setting makes the discriminators pay. It scores on TNBC's training split, as design must.
config: pdam/tnbc_cpu
settings:
  SOLVER.MAX_ITER: 700
  SYNTHESIS: {PATCHES: 600, CYCLEGAN.STEPS: 2500}
  DATA: {TEST: "tnbc:train", TARGET_MEGAPIXELS: 16}
seeds: [0, 1]
reference: preset
rows:
  preset: {}
  no discriminators: {MODEL.ADAPTATION.LEVELS: []}
  reversal 0.02: {MODEL.ADAPTATION.REVERSAL_SCALE: 0.02}
  reversal 0.5: {MODEL.ADAPTATION.REVERSAL_SCALE: 0.5}
  α from 0 to 2: {MODEL.ADAPTATION: {ALPHA_FLOOR: 0.0, ALPHA_CEILING: 2.0}}
  score threshold 0.55: {MODEL.ROI_HEADS.SCORE_THRESH_TEST: 0.55}
