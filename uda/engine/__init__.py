"""The training loop, the teacher, checkpoints and processes."""
