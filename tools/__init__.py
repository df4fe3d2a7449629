"""Scripts that measure, benchmark and rebuild."""
