"""The procedures on the `cpu` device. Each takes a NumPy view for each array, and its options."""
