# Each part of StainTeacher off in turn, with one short schedule for every row.
config: stainteacher/cpu
settings: {SOLVER.MAX_ITER: 900, TEACHER.ROUNDS: 4, TEACHER.START: 0.25}
targets:
  tnbc: {seeds: [0, 1], DATA: {SOURCE: "bbbc039:train", TARGET: "tnbc:train", TEST: "tnbc:test"}}
  kumar: {seeds: [0], DATA: {SOURCE: "bbbc039:train", TARGET: "kumar:train", TEST: "kumar:test"}}
reference: full
rows:
  full: {}
  no renderer: {SYNTHESIS.NAME: ""}
  no teacher: {TEACHER.ROUNDS: 0}
  no guided inpainting: {TEACHER.GUIDE_INPAINTING: false}
  doubt as background: {TEACHER.IGNORE_DOUBTFUL: false}
  no fading: {TEACHER.FADES: [1.0]}
  CycleGAN for the renderer:
    SYNTHESIS:
      NAME: CycleGANSynthesizer
      INPAINT: true
      PATCHES: 600
      SIZE: 224
      CYCLEGAN: {WIDTH: 16, BLOCKS: 3, OUTER_KERNEL: 3, PADDING: zeros, CRITIC_HALVINGS: 2, SIZE: 96, STEPS: 2500, CLUTTER: 0.3, LR: 4.0e-4}
  with discriminators: {MODEL.ADAPTATION.LEVELS: [ImageLevel, SemanticLevel, InstanceLevel]}
