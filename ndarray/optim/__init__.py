"""Optimizers, which update many arrays in a few launches, and gradient clipping."""

from ndarray._base.public import publish as _publish
from ndarray.optim._base import Optimizer as _Optimizer
from ndarray.optim._clipping import clip_grad_norm
from ndarray.optim._optimizers import SGD, Adam, AdamW

__all__ = ["SGD", "Adam", "AdamW", "clip_grad_norm"]

_publish(globals(), _Optimizer)
