"""Optimizers, which update many arrays in a few launches, and gradient clipping."""

from ndarray.optim._clipping import clip_grad_norm
from ndarray.optim._optimizers import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW", "clip_grad_norm"]
