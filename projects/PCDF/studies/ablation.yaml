config: pcdf/polyp_cpu
settings: {SOLVER.MAX_ITER: 800, TEST.VIEWS: 1}
reference: full
rows:
  full: {seeds: [0, 1]}
  no PCDF: {MODEL.BACKBONE.NAME: build_encoder}
  separable: {MODEL.PCDF.SEPARABLE: true}
  fused predictions: {MODEL.PCDF.FUSE_PREDICTIONS: true}
  pruned below 0.1: {MODEL.PCDF.PRUNE_BELOW: 0.1}
  pruned below 0.5: {MODEL.PCDF.PRUNE_BELOW: 0.5}
