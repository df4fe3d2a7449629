# Which other parts the default nuclei recipe takes in. It scores on the training splits, as design must.
config: stainteacher/cpu
settings: {SOLVER.MAX_ITER: 900, TEACHER.ROUNDS: 4, TEACHER.START: 0.25}
targets:
  tnbc: {DATA: {SOURCE: "bbbc039:train", TARGET: "tnbc:train", TEST: "tnbc:train"}}
  kumar: {DATA: {SOURCE: "bbbc039:train", TARGET: "kumar:train", TEST: "kumar:train"}}
reference: default
# A part that slows a step gets fewer steps, so that all rows take about as long on a CPU.
rows:
  default: {seeds: [0, 1]}
  deformable convolution: {config: deformable/cpu, SOLVER.MAX_ITER: 520}
  PCDF neck: {MODEL.BACKBONE.NAME: PCDFBackbone, SOLVER.MAX_ITER: 790}
  DAMFormer branch: {MODEL.SEM_SEG_HEAD: {NAME: DAMFormerHead, IN_FEATURES: []}, SOLVER.MAX_ITER: 870}
