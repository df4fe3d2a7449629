# The default recipe when it starts from a trained model, as `uda train --target` does from `nuclei`.
_BASE_: base_dense.yaml
# Other stains, odd shapes, artefacts and poor optics stay in every batch, so that the model does not forget them.
INPUT: {AUGMENTATION: 0.7, ARTEFACTS: 0.1, RESTAINING: 0.1, OPTICS: 0.1}
SYNTHESIS: {RENDERER: {DIAMETERS: [9, 42], ODD_SHAPES: 0.15}}
TEACHER:
  ROUNDS: 2
  START: 0.0
  EARLIEST_STEP: 0
  VIEWS: 4
  KEEP_SCORES: [0.62, 0.7]
  DECOYS: 0.3
  SMOOTH_OUTLINES: true
MODEL: {INIT: nuclei}
SOLVER:
  MAX_ITER: 1400
  STEPS_A_MEGAPIXEL: 600
  BASE_LR: 2.0e-3
  SOURCE_IMAGES: 3
  TARGET_IMAGES: 5
  FREEZE_NORMS: true  # a few patches of one tissue have other statistics than all that the model has learnt from
  KEPT_OF_START: 0.5  # self-training also learns its own mistakes; halfway keeps most of the gain and few of those
