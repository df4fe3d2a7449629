# The discriminators of adaptation.yaml, against a control that sees the same batches.
config: damformer/polyp_cpu
settings:
  DATA: {SOURCE: "polyp:train_kvasir", TARGET: "polyp:colondb_adapt", TEST: "polyp:colondb_rest"}
  MODEL.ADAPTATION: {LEVELS: [ImageLevel, SemanticLevel], REWEIGHT: false}
  SOLVER.MAX_ITER: 800
  TEST.VIEWS: 1
seeds: 3
reference: control
rows:
  control: {MODEL.ADAPTATION.REVERSAL_SCALE: 0}
  discriminators: {}
