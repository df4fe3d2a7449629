# StainTeacher with Mask R-CNN: rendered nuclei first, then also the real target as a teacher labels it.
DATA: {TARGET_MEGAPIXELS: 16}
SYNTHESIS: {NAME: StainRenderer}
TEACHER: {ROUNDS: 6, START: 0.15}
MODEL: {SEMANTIC_ON: true, ROI_HEADS: {SCORE_THRESH_TEST: 0.4}}
SOLVER: {MAX_ITER: 3200, BASE_LR: 1.5e-3}
TEST: {VIEWS: 4}
