_BASE_: best.yaml
DATA: {TARGET: "kumar:train", TEST: "kumar:test"}
