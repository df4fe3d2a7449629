"""A trained torch model: its files, and the backends that predict with it."""
