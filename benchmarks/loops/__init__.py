"""Whole programs, timed beside NumPy and CuPy."""
