"""NumPy's functions, a file per section of its reference, built on the primitives."""
