"""`ndarray.scipy` and sparse products, beside CuPy."""
