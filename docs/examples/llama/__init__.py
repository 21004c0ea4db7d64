"""Llama-style models on ndarray's public names: see docs/llama.md."""
