# The table to compare a new method against: one dense recipe, from TNBC's labels to three other domains.
config: stainteacher/dense
settings:
  DATA: {SOURCE: "tnbc:train", TARGET_MEGAPIXELS: 12}
  SOLVER.MAX_ITER: 1500
  TEST: {SCORE_THRESHOLD: 0.6, MASK_THRESHOLD: 0.5}
  TEACHER: {ROUNDS: 4, MASK_THRESHOLD: 0.6}
seeds: [0, 1]
targets:
  consep: {DATA: {TARGET: "consep:train", TEST: "consep:test"}}
  nuinsseg: {DATA: {TARGET: "nuinsseg:train", TEST: "nuinsseg:test"}}
  dapi: {DATA: {TARGET: "dapi:train", TEST: "dapi:test"}}
reference: no adaptation
rows:
  no adaptation: {SYNTHESIS.NAME: "", TEACHER.ROUNDS: 0, SOLVER.SOURCE_IMAGES: 8}
  discriminators: {SYNTHESIS.NAME: "", TEACHER.ROUNDS: 0, MODEL.ADAPTATION.LEVELS: [ImageLevel, SemanticLevel]}
  StainTeacher: {SYNTHESIS.RENDERER.SOURCE_SHARE: 0.5}
  target-supervised: {SYNTHESIS.NAME: "", TEACHER.ROUNDS: 0, SOLVER.SOURCE_IMAGES: 8, DATA.SOURCE: $target}
