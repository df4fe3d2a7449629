_BASE_: base_cpu.yaml
DATA: {SOURCE: "bbbc039:train", TARGET: "kumar:train", TEST: "kumar:test"}
