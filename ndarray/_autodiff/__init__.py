"""Reverse-mode gradients of instructions. docs/architecture.md explains how the parts fit."""

from ndarray._autodiff.transforms.checkpoints import checkpoint
from ndarray._autodiff.transforms.custom import custom_vjp, stop_gradient
from ndarray._autodiff.transforms.gradients import grad, value_and_grad, vjp
from ndarray._base.public import publish

__all__ = ["checkpoint", "custom_vjp", "grad", "stop_gradient", "value_and_grad", "vjp"]

publish({"__name__": "ndarray"} | {name: globals()[name] for name in __all__})
