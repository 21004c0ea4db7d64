"""Attention: the choice of kernels, and their launches."""
