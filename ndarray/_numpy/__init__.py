"""NumPy's functions, written over a few primitives. The modules here serve all the folders."""
