"""Which files belong together: pairing, owners' layouts, splits and checks."""
