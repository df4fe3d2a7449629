_BASE_: dense.yaml
DATA: {TARGET: "tnbc:train", TEST: "tnbc:test"}
