"""What users hold: an image's `Segmentation`, and a folder of results with the cohort's table."""
