"""Training batches: patch sampling and augmentation."""
