"""The CUDA runtime: devices, memory and the JIT. It knows nothing of arrays."""
