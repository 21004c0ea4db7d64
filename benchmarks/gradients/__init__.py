"""Gradients beside their baselines."""
