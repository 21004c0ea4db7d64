# Compiled for `Ufunc.__call__`, which needs no types.
