# Other parts in the default nuclei recipe. Rows have equal steps; each run's training/stage.json has its time.
config: stainteacher/cpu
settings: {SOLVER.MAX_ITER: 900, TEACHER.ROUNDS: 4, TEACHER.START: 0.25}
targets:
  tnbc: {seeds: [0, 1], DATA: {SOURCE: "bbbc039:train", TARGET: "tnbc:train", TEST: "tnbc:test"}}
  kumar: {seeds: [0], DATA: {SOURCE: "bbbc039:train", TARGET: "kumar:train", TEST: "kumar:test"}}
reference: default
rows:
  default: {}
  deformable convolution: {config: deformable/cpu}
  PCDF neck: {MODEL.BACKBONE.NAME: PCDFBackbone}
  DAMFormer branch: {MODEL.SEM_SEG_HEAD: {NAME: DAMFormerHead, IN_FEATURES: []}}
