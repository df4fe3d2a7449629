# Which parts the default recipe keeps. It scores on Kumar's training split, as design must.
config: stainteacher/kumar_cpu
settings: {SOLVER.MAX_ITER: 900, TEACHER.ROUNDS: 4, TEACHER.START: 0.25, DATA: {TEST: "kumar:train", TARGET_MEGAPIXELS: 9}}
reference: default
rows:
  CycleGAN for the renderer:
    SYNTHESIS:
      NAME: CycleGANSynthesizer
      INPAINT: true
      PATCHES: 600
      SIZE: 224
      CYCLEGAN: {WIDTH: 16, BLOCKS: 3, OUTER_KERNEL: 3, PADDING: zeros, CRITIC_HALVINGS: 2, SIZE: 96, STEPS: 2500, CLUTTER: 0.3, LR: 4.0e-4}
  default: {}
  with discriminators: {MODEL.ADAPTATION.LEVELS: [ImageLevel, SemanticLevel, InstanceLevel]}
