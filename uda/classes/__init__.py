"""Classes of nuclei: what people mark, and the small network that learns it."""
