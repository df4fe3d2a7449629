config: damformer/polyp_cpu
settings: {SOLVER.MAX_ITER: 800, TEST.VIEWS: 1}
reference: full
rows:
  full: {seeds: [0, 1]}
  no EDAM: {MODEL.DAMFORMER.EDAM: false}
  no CWS: {MODEL.DAMFORMER.CWS: false}
  no EFF: {MODEL.DAMFORMER.EFF: false}
