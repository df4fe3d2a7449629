# Kvasir to ColonDB: frames 1–190 are adapted to without their labels, and the rest are scored.
config: damformer/polyp_cpu
settings:
  DATA: {SOURCE: "polyp:train_kvasir", TARGET: "polyp:colondb_adapt", TEST: "polyp:colondb_rest"}
  SOLVER.MAX_ITER: 800
  TEST.VIEWS: 1
reference: no adaptation
rows:
  no adaptation: {seeds: [0, 1]}
  discriminators: {MODEL.ADAPTATION.LEVELS: [ImageLevel, SemanticLevel]}
  teacher: {TEACHER: {ROUNDS: 3, START: 0.4, KEEP_SCORES: [0.7, 0.7], DOUBT_SCORES: [0.2, 0.2], SCALES: [0.9, 1.4]}}
