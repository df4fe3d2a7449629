_BASE_: dense.yaml
DATA: {TARGET: "kumar:train", TEST: "kumar:test"}
