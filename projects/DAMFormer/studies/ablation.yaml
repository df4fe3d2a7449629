config: damformer/polyp_cpu
settings: {SOLVER.MAX_ITER: 800}
reference: full
rows:
  full: {}
  no EDAM: {MODEL.DAMFORMER.EDAM: false}
  no CWS: {MODEL.DAMFORMER.CWS: false}
  no EFF: {MODEL.DAMFORMER.EFF: false}
