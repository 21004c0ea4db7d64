"""Matrix products through cuBLASLt, in its own column-major terms."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ndarray._core.cache import Cache
from ndarray._core.errors import CudaError
from ndarray.cuda import _libraries
from ndarray.cuda._context import LEGACY_STREAM, Context, release_with

WORKSPACE_BYTES = 32 << 20
NOT_SUPPORTED = 15

# Each dtype's cudaDataType, its cublasComputeType, and the dtype of alpha and beta.
TYPES = {
    "float16": (2, 68, "float32"),
    "bfloat16": (14, 68, "float32"),
    "float32": (0, 68, "float32"),
    "float64": (1, 70, "float64"),
    "complex64": (4, 68, "complex64"),
    "complex128": (5, 70, "complex128"),
}
COMPUTE_TF32 = 77


class Matrix(NamedTuple):
    """A matrix as it is stored. `alignment` is in bytes, the strides in elements."""

    rows: int
    columns: int
    column_stride: int
    batch_stride: int
    alignment: int
    transposed: bool = False


class Problem(NamedTuple):
    """`d = op(a) @ op(b)`, for each of `batch` triples."""

    dtype: str
    tf32: bool
    batch: int
    a: Matrix
    b: Matrix
    d: Matrix


class Gemm:
    """The descriptors and the algorithm for one problem. `algorithm` is None if there is none."""

    def __init__(self, library: Any, handle: int, problem: Problem) -> None:
        self._library, self._handle = library, handle
        data_type, compute_type, scale = TYPES[problem.dtype]
        self._scales = np.array([1, 0], scale)
        self._alpha = self._scales.ctypes.data
        compute_type = COMPUTE_TF32 if problem.tf32 else compute_type
        self._operation = self._create("matmul_desc", compute_type, TYPES[scale][0])
        self._set(
            "matmul_desc", self._operation, transa=problem.a.transposed, transb=problem.b.transposed
        )
        self._layouts = []
        for matrix in (problem.a, problem.b, problem.d):
            layout = self._create("matrix_layout", data_type, *matrix[:3])
            self._set(
                "matrix_layout",
                layout,
                batch_count=problem.batch,
                strided_batch_offset=matrix.batch_stride,
            )
            self._layouts.append(layout)
        self.algorithm = self._choose(problem)

    def _create(self, kind: str, *arguments: int) -> int:
        descriptor: int = getattr(self._library, f"{kind}_create")(*arguments)
        release_with(self, getattr(self._library, f"{kind}_destroy"), descriptor)
        return descriptor

    def _set(self, kind: str, descriptor: int, **values: int) -> None:
        attributes = getattr(self._library, kind.title().replace("_", "") + "Attribute")
        for name, value in values.items():
            attribute = attributes[name.upper()]
            held = np.array(value, getattr(self._library, f"get_{kind}_attribute_dtype")(attribute))
            getattr(self._library, f"{kind}_set_attribute")(
                descriptor, attribute, held.ctypes.data, held.nbytes
            )

    def _choose(self, problem: Problem) -> Any:
        preference = self._create("matmul_preference")
        self._set(
            "matmul_preference",
            preference,
            max_workspace_bytes=WORKSPACE_BYTES,
            reduction_scheme_mask=2,  # partial sums stay in the compute type, in a fixed order
            min_alignment_a_bytes=problem.a.alignment,
            min_alignment_b_bytes=problem.b.alignment,
            min_alignment_c_bytes=problem.d.alignment,
            min_alignment_d_bytes=problem.d.alignment,
        )
        self._found = np.zeros(1, self._library.matmul_heuristic_result_dtype)
        count = np.zeros(1, np.int32)
        a, b, d = self._layouts
        try:
            self._library.matmul_algo_get_heuristic(
                *(self._handle, self._operation, a, b, d, d, preference),
                *(1, self._found.ctypes.data, count.ctypes.data),
            )
        except self._library.cuBLASLtError as error:
            if error.status != NOT_SUPPORTED:
                raise CudaError(f"cuBLASLt rejected {problem}: {error}") from error
        self.workspace_bytes = int(self._found["workspace_size"][0])
        return self._found.ctypes.data if count[0] else None

    def __call__(self, a: int, b: int, d: int, workspace: int) -> None:
        """Launch, with the context current."""
        a_layout, b_layout, d_layout = self._layouts
        beta = self._alpha + self._scales.itemsize
        try:
            self._library.matmul(
                *(self._handle, self._operation, self._alpha, a, a_layout, b, b_layout, beta),
                *(
                    d,
                    d_layout,
                    d,
                    d_layout,
                    self.algorithm,
                    workspace,
                    self.workspace_bytes,
                    LEGACY_STREAM,
                ),
            )
        except self._library.cuBLASLtError as error:
            raise CudaError(f"cublasLtMatmul failed: {error}") from error


_handles: dict[Context, int] = {}
_gemms: Cache[tuple[Context, Problem], Gemm] = Cache(1024)


def gemm_for(context: Context, problem: Problem) -> Gemm:
    """The prepared product, cached by shapes, layouts and alignments."""
    found = _gemms.get((context, problem))
    if found is None:
        library = _libraries.load("cublasLt")
        context.activate()
        if context not in _handles:
            _handles[context] = library.create()
        found = _gemms.keep((context, problem), Gemm(library, _handles[context], problem))
    return found
