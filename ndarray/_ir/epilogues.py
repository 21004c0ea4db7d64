"""Matrix products, and the rules on their epilogues, for the planner, `gemm` and the back end.

The most that a product can take in is `activation(alpha * product + beta * c + bias)`, or else the
backward pass of an activation. Epilogues have cuBLASLt's names, in lower case.
"""

from __future__ import annotations

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from ndarray._base import dtypes
from ndarray._ir.operations import Operation

EPILOGUES = (
    *("default", "bias", "relu", "relu_bias", "relu_aux", "relu_aux_bias", "drelu", "drelu_bgrad"),
    *("gelu", "gelu_bias", "gelu_aux", "gelu_aux_bias", "dgelu", "dgelu_bgrad", "bgrada", "bgradb"),
)
# The roles that end an epilogue, with its name. A "floor" is a `maximum` that may be a ReLU.
ACTIVATIONS = {"floor": "relu", "relu": "relu", "gelu": "gelu", "aux": "dgelu"}

# By dtype, the roles that are quicker in a product than after it (docs/measurements/networks.md).
_LINEAR = {"alpha", "beta", "c"}
_SIMPLE = _LINEAR | {"bias", "floor", "relu"}
_HALF = _SIMPLE | {"gelu", "aux"}
_PAYING = {"float16": _HALF, "bfloat16": _HALF, "float32": _SIMPLE, "float64": _LINEAR}


def pays(role: str, dtype: dtypes.DType) -> bool:
    """Whether the planner should move an operation into a product."""
    return role in _PAYING.get(dtypes.name(dtype), ())


def suits_library(epilogue: str, dtype: dtypes.DType) -> bool:
    """In float64 the library's epilogues are slower than a kernel, and its GELU is a float's."""
    return epilogue == "default" or dtype != dtypes.FLOAT64


def keeps_operand(factor: complex) -> bool:
    """The library skips an operand that is scaled by zero, and so loses the NaNs in it."""
    return factor != 0


def with_bias(epilogue: str) -> str:
    """The epilogue that also adds a bias, or the same one if there is none such."""
    name = "bias" if epilogue == "default" else f"{epilogue}_bias"
    return name if name in EPILOGUES else epilogue


class EpilogueOperation(NamedTuple):
    """An operation on a product's result, which `is_second` among its operands or else first.

    `role` is "alpha", "bias", "c", "beta" for a scaled c, or one of ACTIVATIONS.
    """

    operation: Operation
    role: str
    is_second: bool


@dataclasses.dataclass(frozen=True, eq=False, slots=True, repr=False)
class Matmul(Operation):
    """Sums products over one axis. It holds the settings of its call, so they wait with it.

    The planner may give it an `epilogue`, whose other operands then follow its own two.
    """

    tf32: bool = False
    autotune: bool = False
    epilogue: tuple[EpilogueOperation, ...] = ()


@functools.cache
def matmul_with(tf32: bool, autotune: bool, *epilogue: EpilogueOperation) -> Matmul:
    name = "_".join(["matmul", *(each.operation.name for each in epilogue)])
    return Matmul(name, np.matmul, tf32=tf32, autotune=autotune, epilogue=epilogue)
