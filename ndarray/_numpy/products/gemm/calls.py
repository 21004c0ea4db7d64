"""The public calls."""

from __future__ import annotations

from typing import Any

from ndarray._base.settings import settings
from ndarray._core.array import NDArray
from ndarray._core.derivatives import needs_gradient
from ndarray._core.transfers import as_operand, common_backend
from ndarray._numpy.creation.arrays import empty_like
from ndarray._numpy.products.gemm.arguments import Call
from ndarray._numpy.products.gemm.recipes import follow, key_of, recipes
from ndarray._numpy.products.gemm.routes import in_one_call, in_steps
from ndarray.cuda import Stream
from ndarray.errors import DeviceError, DTypeError, ShapeError


def _run(given: dict[str, Any], autotune: bool, stream: Any) -> tuple[NDArray, Any]:
    """The result, and the library's algorithm if there was one."""
    if stream is not None:
        with Stream(stream, device=common_backend(given.values()).name):
            return _run(given, autotune, None)
    if needs_gradient(*given.values()):
        return in_steps(Call(**given), autotune), None
    key = key_of(given, autotune)
    if key and (known := recipes.get(key)) and known.product.gemm.algorithm:
        return follow(known, given)
    call = Call(**given)
    if (found := in_one_call(call, autotune)) is None:
        return in_steps(call, autotune), None
    result, algorithm, recipe = found
    if key and recipe:
        recipes.keep(key, recipe)
    return result, algorithm


def gemm(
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
    stream: Any = None,
    tf32: bool | None = None,
) -> NDArray:
    """`epilogue(alpha * scale_a * scale_b * (a @ b) + beta * c + bias)`, rounded once.

    Where cuBLASLt lacks a combination of options, the same result takes a few kernels.

    Parameters
    ----------
    a, b : array
        Matrices of floats or complex numbers, or stacks of them that broadcast.
    c : array, optional
        Broadcasts to the result, and may be `out`. With `beta` zero it is not read.
    alpha, beta, scale_a, scale_b : number or 0-d array
        The factors. The scales are chiefly for float8.
    transpose_a, transpose_b : bool
        Whether to swap the last two axes first.
    bias : array, optional
        One number for each column.
    epilogue : str, optional
        One of cuBLASLt's, in lower case, such as "relu", "gelu_aux" or "dgelu_bgrad".
    aux : NDArray, optional
        The epilogues with "aux" write here what "drelu" and "dgelu" read: GELU's input, or where
        ReLU's is not negative.
    bias_grad : NDArray, optional
        The epilogues with "bgrad" write their sums here.
    dtype : dtype, optional
        That of the result. By default it is that of `out` or of the inputs; bfloat16 for float8.
    out : NDArray, optional
        Where the result goes.
    stream : optional
        The stream to run on: a `cuda.Stream`, a handle, or an object with `__cuda_stream__`.
    tf32 : bool, optional
        Overrides the setting of that name.

    Raises
    ------
    ShapeError
        If the shapes do not fit together.
    DTypeError
        If the matrices are of integers, or an output has the wrong dtype.
    ArgumentError
        If the epilogue is unknown or does not suit the arrays given, or `beta` lacks its `c`.

    Examples
    --------
    >>> nd.gemm([[1.0, 2.0]], nd.eye(2), alpha=2, bias=[-5.0, 1.0], epilogue="relu").tolist()
    [[0.0, 5.0]]
    """
    given = {name: value for name, value in locals().items() if value is not None}
    return _run(given, settings().autotune, given.pop("stream", None))[0]


class MatmulPlan:
    """`gemm` with fixed options, shapes and dtypes. It keeps the arrays that it is given.

    A call takes new matrices, and any options that are to change.

    Parameters
    ----------
    a, b : array
        Matrices with the shapes, dtypes and device of those to come.
    **options
        Those of `gemm`, whose errors it has too.

    Raises
    ------
    ShapeError, DTypeError, DeviceError
        From a call, if its matrices are unlike the planned ones.

    Examples
    --------
    >>> a = nd.ones((2, 2), "float32")
    >>> plan = nd.MatmulPlan(a, a, alpha=0.5)
    >>> plan(a, 3 * a).tolist()
    [[3.0, 3.0], [3.0, 3.0]]
    """

    def __init__(self, a: Any, b: Any, **options: Any) -> None:
        self._stream, self._is_tuned = options.pop("stream", None), settings().autotune
        call = Call(a, b, **options)
        self._operands = a, b = as_operand(a, call.backend), as_operand(b, call.backend)
        self._options: dict[str, Any] = options | {"tf32": call.tf32}
        self._planned = [(x.shape, x.dtype, x._storage.backend) for x in (a, b)]
        self._latest: list[Any] = []

    def __call__(self, a: Any, b: Any, **options: Any) -> NDArray:
        stream, planned = options.pop("stream", self._stream), self._planned[0][2]
        a, b = as_operand(a, planned), as_operand(b, planned)
        for name, x, (shape, dtype, backend) in zip("ab", (a, b), self._planned, strict=True):
            if x.shape != shape:
                raise ShapeError(f"the plan has {name} of shape {shape}, not {x.shape}")
            if x.dtype != dtype:
                raise DTypeError(f"the plan has {name} of {dtype}, not {x.dtype}")
            if x._storage.backend is not backend:
                raise DeviceError(f"the plan is for {backend.name}, not {x.device}")
        given = self._options | options | {"a": a, "b": b}
        result, *self._latest = _run(given, self._is_tuned, stream)
        return result

    def _rehearse(self) -> None:
        """Run on the planned inputs, with new arrays for all that is written."""
        options = dict(self._options)
        for name in ("out", "bias_grad", *["aux"] * ("aux" in (options.get("epilogue") or ""))):
            options[name] = None if options.get(name) is None else empty_like(options[name])
        self(*self._operands, **options)

    def autotune(self) -> Any:
        """Time cuBLASLt's best candidates, and use the quickest from now on. Returns `algorithm`.

        No array of the caller's is written. The choice is kept in the cache directory.
        """
        self._is_tuned = True
        self._rehearse()
        return self.algorithm

    @property
    def algorithm(self) -> Any:
        """The latest call's `rank` in cuBLASLt's heuristic, `workspace_bytes` and `autotuned`.

        None if the library lacks the combination, so that the result takes another route.
        """
        if not self._latest:
            self._rehearse()
        return self._latest[0]
