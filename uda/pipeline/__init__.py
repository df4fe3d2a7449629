"""The stages of a run: checking data, synthesis, training, scoring and the report."""
