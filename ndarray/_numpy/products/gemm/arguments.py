"""Checks the arguments of `gemm`, before anything is written."""

from __future__ import annotations

import itertools
from typing import Any

from ndarray._base import dtypes
from ndarray._base.layout import Ints, broadcast_shapes
from ndarray._base.settings import settings
from ndarray._core.array import READ_ONLY, NDArray
from ndarray._core.transfers import as_operand, common_backend
from ndarray._ir.epilogues import EPILOGUES, with_bias
from ndarray._numpy.shapes import broadcast_to, shares_memory
from ndarray.errors import ArgumentError, DTypeError, ShapeError


def _epilogue(name: Any, has_bias: bool) -> str:
    if name is not None and name not in EPILOGUES:
        raise ArgumentError(f"unknown epilogue {name!r}; use one of {', '.join(EPILOGUES)}")
    return with_bias(name or "default") if has_bias else name or "default"


class Call:
    """One checked call. `a` and `b` are transposed already, and `c` is None if it is not used."""

    def __init__(
        self,
        a: Any,
        b: Any,
        *,
        c: Any = None,
        alpha: Any = 1,
        beta: Any = 0,
        transpose_a: bool = False,
        transpose_b: bool = False,
        bias: Any = None,
        epilogue: str | None = None,
        aux: NDArray | None = None,
        bias_grad: NDArray | None = None,
        scale_a: Any = None,
        scale_b: Any = None,
        dtype: Any = None,
        out: NDArray | None = None,
        tf32: bool | None = None,
    ) -> None:
        self.given = {name: x for name, x in locals().items() if name != "self"}
        self.backend = common_backend(self.given.values())
        self._take_matrices(a, b, transpose_a, transpose_b)
        is_float8 = self.a.itemsize == 1
        default = getattr(out, "dtype", "bfloat16" if is_float8 else self.a.dtype)
        self.dtype = dtypes.as_dtype(default if dtype is None else dtype)
        if dtypes.kind(self.dtype) != dtypes.kind(self.a.dtype):
            raise DTypeError(f"a product of {self.a.dtype} cannot have the dtype {self.dtype}")
        self.tf32 = bool(settings().tf32 if tf32 is None else tf32) and self.a.dtype == "float32"

        self.alpha, self.beta = self._factor(alpha, "alpha"), self._factor(beta, "beta")
        scales = {"scale_a": scale_a, "scale_b": scale_b}
        self.scales = {name: self._factor(x, name) for name, x in scales.items() if x is not None}
        adds = type(self.beta) is NDArray or self.beta != 0
        if adds and c is None:
            raise ArgumentError(f"beta is {beta}, but there is no c for it to scale")
        c = None if c is None else broadcast_to(self._numbers(c, "c"), self.shape)
        self.c = c if adds else None

        self.epilogue = _epilogue(epilogue, bias is not None)
        self._take_epilogue(bias, aux, bias_grad)
        self.out = None if out is None else self._output(out, "out", self.shape, self.dtype)
        outputs = [x for x in (self.out, self.bias_grad, self.aux) if x is not None]
        outputs = outputs[: len(outputs) - self.reads_aux]
        if any(itertools.starmap(shares_memory, itertools.combinations(outputs, 2))):
            raise ArgumentError("out, aux and bias_grad must not overlap each other")
        self.outputs = outputs

    def _take_matrices(self, a: Any, b: Any, transpose_a: bool, transpose_b: bool) -> None:
        a, b = as_operand(a, self.backend), as_operand(b, self.backend)
        if min(a.ndim, b.ndim) < 2:
            raise ShapeError(f"gemm takes matrices or stacks of them, not {a.shape} and {b.shape}")
        a, b = a.mT if transpose_a else a, b.mT if transpose_b else b
        if a.shape[-1] != b.shape[-2]:
            raise ShapeError(f"gemm cannot multiply {a.shape} by {b.shape}, after any transposes")
        if any(dtypes.kind(x.dtype) not in "fc" for x in (a, b)):
            raise DTypeError(f"gemm takes floats, not {a.dtype} and {b.dtype}; use matmul")
        if a.dtype != b.dtype and (a.itemsize, b.itemsize) != (1, 1):
            common = dtypes.promote(a.dtype, b.dtype)
            a, b = a.astype(common, copy=False), b.astype(common, copy=False)
        self.a: NDArray = a
        self.b: NDArray = b
        self.shape: Ints = (
            *broadcast_shapes([a.shape[:-2], b.shape[:-2]]),
            a.shape[-2],
            b.shape[-1],
        )

    def _take_epilogue(self, bias: Any, aux: Any, bias_grad: Any) -> None:
        name, (*stack, columns) = self.epilogue, self.shape
        self.reads_aux = name.startswith(("drelu", "dgelu"))
        if self.dtype.kind == "c" and "elu" in name:
            raise DTypeError(f"the epilogue {name!r} takes real numbers, not {self.dtype}")
        for role, value, is_used in (
            ("bias", bias, name.endswith("bias")),
            ("aux", aux, self.reads_aux or "aux" in name),
            ("bias_grad", bias_grad, "bgrad" in name),
        ):
            if is_used != (value is not None):
                raise ArgumentError(f"the epilogue {name!r} takes {'' if is_used else 'no '}{role}")
        self.bias = self.aux = self.bias_grad = None
        if bias is not None:
            self.bias = self._numbers(bias, "bias")
            if self.bias.shape != (columns,):
                raise ShapeError(f"bias must have the shape ({columns},), not {self.bias.shape}")
        if aux is not None:
            shape, dtype = self.shape, dtypes.BOOL if "relu" in name else self.dtype
            if "relu" in name and getattr(aux, "dtype", None) == dtypes.UINT8:
                shape, dtype = (*stack, -(-columns // 128) * 16), dtypes.UINT8
            self.aux = self._output(aux, "aux", shape, dtype, not self.reads_aux)
        if bias_grad is not None:
            sums = {"bgrada": self.a.shape[:-1], "bgradb": (*self.b.shape[:-2], columns)}
            self.bias_grad = self._output(bias_grad, "bias_grad", sums.get(name, (columns,)), None)

    def _numbers(self, value: Any, name: str) -> NDArray:
        array = as_operand(value, self.backend)
        dtypes.require_cast(array.dtype, self.dtype, "same_kind", name)
        return array

    def _factor(self, value: Any, name: str) -> Any:
        """A Python number, or a 0-d array of ours."""
        if type(value) in (int, float):
            return value
        array = value if type(value) is NDArray else dtypes.host_array(value)
        if array.size != 1:
            raise ShapeError(f"{name} must be one number, not an array of shape {array.shape}")
        dtypes.require_cast(array.dtype, self.dtype, "same_kind", name)
        return array.reshape(()) if type(array) is NDArray else array.item()

    def _output(self, x: Any, name: str, shape: Ints, dtype: Any, writes: bool = True) -> NDArray:
        """With no `dtype`, any of the result's kind will do."""
        if type(x) is not NDArray:
            raise DTypeError(f"{name} must be an NDArray, not {type(x).__name__}")
        if dtypes.kind(x.dtype) != dtypes.kind(self.dtype) if dtype is None else x.dtype != dtype:
            raise DTypeError(f"{name} must be of {dtype or self.dtype}, not {x.dtype}")
        if x.shape != shape:
            raise ShapeError(f"{name} of {x.dtype} must have the shape {shape}, not {x.shape}")
        if writes and x._flags & READ_ONLY:
            raise ArgumentError(f"{name} is read-only")
        return x
