"""NDArray, and how a call becomes an instruction."""
