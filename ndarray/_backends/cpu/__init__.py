"""The primitives, run at once by NumPy."""
