# The default recipe: rendered nuclei first, then also the real target as a teacher labels it.
DATA: {TARGET_MEGAPIXELS: 16}
SYNTHESIS: {NAME: StainRenderer}
TEACHER: {ROUNDS: 6, START: 0.15}
MODEL: {SEMANTIC_ON: true}
SOLVER: {MAX_ITER: 2400}
TEST: {VIEWS: 4}
