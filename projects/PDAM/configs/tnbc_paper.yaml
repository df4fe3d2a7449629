_BASE_: base_paper.yaml
DATA: {SOURCE: "bbbc039:train", TARGET: "tnbc:train", TEST: "tnbc:test"}
MODEL: {ROI_HEADS: {NMS_THRESH_TEST: 0.3}}
# 500 steps of warm-up, and a tenth of the rate from step 9,000.
SOLVER: {MAX_ITER: 12000, WARMUP: 0.041667, LR_DROPS: [0.75]}
