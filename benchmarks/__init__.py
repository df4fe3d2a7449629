"""Speed and memory, each measured beside a baseline in the same run. `tools/benchmark.py` runs them."""
