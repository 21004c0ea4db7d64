"""Speed beside CuPy, PyTorch, torch.compile and JAX. Run `python -m benchmarks --help`."""
