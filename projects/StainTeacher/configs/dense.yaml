# The default recipe: a dense model learns rendered nuclei first, then also the real target as a teacher labels it.
_BASE_: base_dense.yaml
TEST: {DIAMETER: 23, SCORE_THRESHOLD: 0.75, MASK_THRESHOLD: 0.66}
