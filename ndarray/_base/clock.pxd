# Compiled for `phase` and `NOTHING`, which every read uses.
