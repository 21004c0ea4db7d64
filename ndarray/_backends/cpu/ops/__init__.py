"""The opaque operations on the `cpu` device. Each takes a NumPy view for each array."""
