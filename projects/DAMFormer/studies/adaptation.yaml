# Kvasir to ColonDB: frames 1–190 are adapted to without their labels, and the rest are scored.
config: damformer/polyp_cpu
settings:
  DATA: {SOURCE: "polyp:train_kvasir", TARGET: "polyp:colondb_adapt", TEST: "polyp:colondb_rest"}
  MODEL.ADAPTATION: {LEVELS: [ImageLevel, SemanticLevel], REWEIGHT: false}
  SOLVER.MAX_ITER: 800
  TEST.VIEWS: 1
seeds: 3
reference: control
rows:
  control: {MODEL.ADAPTATION.REVERSAL_SCALE: 0}  # the same batches, and so the same batch norm
  discriminators: {}
  reversal 0.02: {MODEL.ADAPTATION.REVERSAL_SCALE: 0.02}
  no adaptation: {MODEL.ADAPTATION.LEVELS: []}
  teacher:
    MODEL.ADAPTATION.LEVELS: []
    TEACHER: {ROUNDS: 3, START: 0.4, KEEP_SCORES: [0.7, 0.7], DOUBT_SCORES: [0.2, 0.2], SCALES: [0.9, 1.4]}
