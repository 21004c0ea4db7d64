"""Fused kernels: how threads share their elements, and their source."""
