# The default recipe: a dense model learns rendered nuclei first, then also the real target as a teacher labels it.
DATA: {TARGET_MEGAPIXELS: 16}
INPUT: {SIZE: 128}
SYNTHESIS: {NAME: StainRenderer}
TEACHER: {ROUNDS: 6, START: 0.15, KEEP_SCORES: [0.65, 0.75], DOUBT_SCORES: [0.3, 0.5], GUIDE_INPAINTING: false, FADES: [1.0]}
MODEL: {META_ARCHITECTURE: DenseSegmenter}
SOLVER: {MAX_ITER: 4000, BASE_LR: 4.0e-3, SOURCE_IMAGES: 4, TARGET_IMAGES: 4}
TEST: {MASK_THRESHOLD: 0.62}
