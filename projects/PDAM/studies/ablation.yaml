# The paper's ablation, with one short schedule for every row.
config: pdam/base_cpu
settings: {SOLVER.MAX_ITER: 700, SYNTHESIS.PATCHES: 600, SYNTHESIS.CYCLEGAN.STEPS: 2500, DATA.TARGET_MEGAPIXELS: 16}
targets:
  tnbc: {seeds: [0, 1], DATA: {SOURCE: "bbbc039:train", TARGET: "tnbc:train", TEST: "tnbc:test"}}
  kumar: {seeds: [0], DATA: {SOURCE: "bbbc039:train", TARGET: "kumar:train", TEST: "kumar:test"}}
reference: full
rows:
  source only: {SYNTHESIS.NAME: "", MODEL: {ENCODER.TARGET_NORM: false, ADAPTATION.LEVELS: []}, INPUT.INVERT_FLUORESCENCE: false}
  inverted source: {SYNTHESIS.NAME: "", MODEL: {ENCODER.TARGET_NORM: false, ADAPTATION.LEVELS: []}}
  CycleGAN: {SYNTHESIS.INPAINT: false, MODEL.ADAPTATION.LEVELS: []}
  CyCADA:
    SYNTHESIS.INPAINT: false
    MODEL: {SEMANTIC_ON: false, ADAPTATION: {LEVELS: [ImageLevel, InstanceLevel], REWEIGHT: false}}
  no inpainting: {SYNTHESIS.INPAINT: false}
  no semantic level: {MODEL: {SEMANTIC_ON: false, ADAPTATION.LEVELS: [ImageLevel, InstanceLevel]}}
  no re-weighting: {MODEL.ADAPTATION.REWEIGHT: false}
  full: {}
  target-supervised: {config: pdam/tnbc_supervised, DATA.SOURCE: $target}
