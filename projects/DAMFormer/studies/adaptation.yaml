# Kvasir to ColonDB: frames 1–190 are adapted to without their labels, and the rest are scored.
config: damformer/polyp_cpu
settings:
  DATA: {SOURCE: "polyp:train_kvasir", TARGET: "polyp:colondb_adapt", TEST: "polyp:colondb_rest"}
  SOLVER.MAX_ITER: 800
  TEST.VIEWS: 1
seeds: 3
reference: control
rows:
  no adaptation: {}
  # The discriminators only watch, so target images pass through the batch norm as they do below.
  control: {MODEL.ADAPTATION: {LEVELS: [ImageLevel, SemanticLevel], REWEIGHT: false, REVERSAL_SCALE: 0}}
  discriminators: {MODEL.ADAPTATION: {LEVELS: [ImageLevel, SemanticLevel], REWEIGHT: false}}
  teacher: {TEACHER: {ROUNDS: 3, START: 0.4, KEEP_SCORES: [0.7, 0.7], DOUBT_SCORES: [0.2, 0.2], SCALES: [0.9, 1.4]}}
