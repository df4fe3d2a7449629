_BASE_: base_cpu.yaml
DATA: {SOURCE: "bbbc039:train", TARGET: "tnbc:train", TEST: "tnbc:test"}
