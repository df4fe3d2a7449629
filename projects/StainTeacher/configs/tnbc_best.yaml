_BASE_: best.yaml
DATA: {TARGET: "tnbc:train", TEST: "tnbc:test"}
