# Compiled for `download` and `prepare`, which need no types.
