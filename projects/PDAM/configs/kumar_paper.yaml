_BASE_: base_paper.yaml
DATA: {SOURCE: "bbbc039:train", TARGET: "kumar:train", TEST: "kumar:test"}
MODEL: {ROI_HEADS: {NMS_THRESH_TEST: 0.5}}
# 500 steps of warm-up, and a tenth of the rate from step 16,000.
SOLVER: {MAX_ITER: 24000, WARMUP: 0.020833, LR_DROPS: [0.666666]}
