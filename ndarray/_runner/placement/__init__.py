"""`--device auto`: each of a script's arrays is on the host or the GPU, as its use decides."""
