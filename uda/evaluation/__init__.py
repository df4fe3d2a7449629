"""Scores and score tables."""
