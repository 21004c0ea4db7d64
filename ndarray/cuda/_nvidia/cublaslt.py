"""Matrix products through cuBLASLt, in its own column-major terms."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ndarray._base.cache import Cache
from ndarray._base.lifetimes import when_freed
from ndarray._base.settings import settings
from ndarray.cuda import _bindings, _disk_cache
from ndarray.cuda._context import Context, CudaEvent
from ndarray.cuda._driver import library_error
from ndarray.errors import CudaError

WORKSPACE_BYTES = 32 << 20
LACKING = 7, 8, 15  # invalid value, wrong architecture, not supported: each means no algorithm
DROPS_TAILS = 66  # the id of an algorithm; see `_mend_split`
CANDIDATES, ROUNDS, TIMED_CALLS = 8, 3, 4  # of autotuning

# Each dtype's cudaDataType, its cublasComputeType, and the dtype of alpha and beta.
TYPES = {
    "float8_e4m3fn": (28, 68, "float32"),
    "float8_e5m2": (29, 68, "float32"),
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

    dtype: str
    rows: int
    columns: int
    column_stride: int
    batch_stride: int
    alignment: int
    transposed: bool = False


class Problem(NamedTuple):
    """`d = epilogue(alpha * op(a) @ op(b) + beta * c)`, for each of `batch` sets of matrices.

    `pointers` names the attributes that hold the addresses of other arrays. Those are aligned to
    16 bytes, except for scales, and have the dtype of `d` unless the epilogue says otherwise.
    """

    a: Matrix
    b: Matrix
    c: Matrix
    d: Matrix
    batch: int
    tf32: bool
    autotune: bool
    epilogue: str
    pointers: tuple[str, ...]
    aux_stride: int


class Algorithm(NamedTuple):
    """One of cuBLASLt's ways to compute a product. Its heuristic puts `rank` others before it."""

    rank: int
    workspace_bytes: int
    autotuned: bool


class RefusedError(CudaError):
    """The library will not run an algorithm that it offered, as happens with misaligned arrays."""


class Gemm:
    """The descriptors and the algorithm for one problem. `algorithm` is None if there is none.

    One that `needs_trial` should be given to `try_out` first, and one that `is_doubtful` must.
    """

    def __init__(self, context: Context, handle: int, problem: Problem) -> None:
        self._context, self._problem = context, problem
        self._library, self._handle = _bindings.load("cublasLt"), handle
        self._matmul = self._library.matmul
        _, compute_type, self.scale_dtype = TYPES[problem.a.dtype]
        compute_type = COMPUTE_TF32 if problem.tf32 else compute_type
        self._operation = self._create("matmul_desc", compute_type, TYPES[self.scale_dtype][0])
        values: dict[str, int] = {"transa": problem.a.transposed, "transb": problem.b.transposed}
        values["epilogue"] = self._library.Epilogue[problem.epilogue.upper()]
        if "bias_pointer" in problem.pointers:
            values["bias_data_type"] = TYPES[problem.d.dtype][0]
        if problem.aux_stride:
            values["epilogue_aux_ld"] = problem.aux_stride
        # The heuristic looks only at how these are aligned.
        values |= dict.fromkeys(problem.pointers, 256 + 16)
        self._set("matmul_desc", self._operation, **values)
        self._pointers = [self._library.MatmulDescAttribute[n.upper()] for n in problem.pointers]
        self._word = ctypes.c_int64()
        self._word_address = ctypes.addressof(self._word)
        self._layouts = [self._layout(matrix) for matrix in problem[:4]]
        self._found, self._rejected = self._candidates(), set[int]()
        self._use(0 if len(self._found) else None)
        self._may_lose_nan = problem.epilogue.startswith("relu")
        is_misaligned = min(matrix.alignment for matrix in problem[:4]) < 16
        may_be_refused = is_misaligned and problem.epilogue != "default"
        self.is_doubtful = self._may_lose_nan or may_be_refused
        self.needs_trial = problem.autotune or self.is_doubtful

    def _create(self, kind: str, *arguments: int) -> int:
        descriptor: int = getattr(self._library, f"{kind}_create")(*arguments)
        when_freed(self, getattr(self._library, f"{kind}_destroy"), descriptor)
        return descriptor

    def _set(self, kind: str, descriptor: int, **values: int) -> None:
        attributes = getattr(self._library, kind.title().replace("_", "") + "Attribute")
        for name, value in values.items():
            attribute = attributes[name.upper()]
            held = np.array(value, getattr(self._library, f"get_{kind}_attribute_dtype")(attribute))
            getattr(self._library, f"{kind}_set_attribute")(
                descriptor, attribute, held.ctypes.data, held.nbytes
            )

    def _layout(self, matrix: Matrix) -> int:
        layout = self._create("matrix_layout", TYPES[matrix.dtype][0], *matrix[1:4])
        batch = {"batch_count": self._problem.batch, "strided_batch_offset": matrix.batch_stride}
        self._set("matrix_layout", layout, **batch)
        return layout

    def _candidates(self) -> np.ndarray:
        problem, preference = self._problem, self._create("matmul_preference")
        self._set(
            "matmul_preference",
            preference,
            max_workspace_bytes=WORKSPACE_BYTES,
            reduction_scheme_mask=2,  # partial sums stay in the compute type, in a fixed order
            **{f"min_alignment_{name}_bytes": getattr(problem, name).alignment for name in "abcd"},
        )
        found = np.zeros(CANDIDATES, self._library.matmul_heuristic_result_dtype)
        count = np.zeros(1, np.int32)
        try:
            self._library.matmul_algo_get_heuristic(
                *(self._handle, self._operation, *self._layouts, preference),
                *(CANDIDATES, found.ctypes.data, count.ctypes.data),
            )
        except self._library.cuBLASLtError as error:
            if error.status not in LACKING:
                raise library_error("cublasLt", "matmul_algo_get_heuristic", error) from error
        found = found[: count[0]]
        for rank in range(len(found)):
            self._mend_split(found[rank:].ctypes.data)
        return found

    def _mend_split(self, algorithm: int) -> None:
        """Give an algorithm fewer splits of the inner axis, if it would drop the end of that axis.

        cuBLASLt's kernels with the id 66 round each split's share down before they round it up to
        whole tiles. So they lose the remainder where the share is a whole number of tiles already.
        """
        a, names = self._problem.a, self._library.MatmulAlgoConfigAttribute
        inner = a.rows if a.transposed else a.columns
        tile = 128 if a.dtype.startswith("float8") else 64
        value, written = np.zeros(1, np.int32), np.zeros(1, np.uint64)
        place = value.ctypes.data, value.nbytes

        def get(name: int) -> int:
            self._library.matmul_algo_config_get_attribute(
                algorithm, name, *place, written.ctypes.data
            )
            return int(value[0])

        def put(name: int, number: int) -> None:
            value[0] = number
            self._library.matmul_algo_config_set_attribute(algorithm, name, *place)

        splits = offered = get(names.SPLITK_NUM) if get(names.ID) == DROPS_TAILS else 1
        while splits > 1 and inner % splits and inner // splits % tile == 0:
            splits -= 1
        if splits < offered:
            put(names.SPLITK_NUM, splits)
            if splits == 1:
                put(names.REDUCTION_SCHEME, 0)

    def reject(self) -> None:
        """Go on from an algorithm that would not launch to the next, unless that may lose NaNs."""
        assert self.algorithm
        self._rejected.add(self.algorithm.rank)
        left = [rank for rank in range(len(self._found)) if rank not in self._rejected]
        self._use(left[0] if left and not self._may_lose_nan else None)

    def _use(self, rank: int | None) -> None:
        self.algorithm = None
        if rank is not None:
            self._chosen = self._found[rank:].ctypes.data
            self.workspace_bytes = int(self._found["workspace_size"][rank])
            self.algorithm = Algorithm(rank, self.workspace_bytes, self._problem.autotune)

    def try_out(self, launch: Callable[[], object], keeps_nan: Callable[[], bool]) -> None:
        """Settle the algorithm. Both functions must launch the current one into scratch memory.

        Some of the ReLU epilogues turn NaN into zero, and those are never used.
        """
        problem, directory = self._problem, settings().cache_dir
        parts = self._context.target.name, self._library.get_version(), problem
        key = hashlib.sha256(repr(parts).encode()).hexdigest()
        names = [each.tobytes() for each in self._found["algo"]]
        saved = _disk_cache.read(directory, key, "algorithm") if problem.autotune else None
        ranks = [names.index(saved)] if saved and saved in names else []
        for rank in range(0 if ranks else len(names)):
            self._use(rank)
            with contextlib.suppress(RefusedError):
                if keeps_nan() or not self._may_lose_nan:
                    ranks.append(rank)
            if not problem.autotune and (ranks or self._may_lose_nan):
                break  # where the library's best loses NaNs, a kernel of ours is the next best
        if len(ranks) > 1:
            times = [(self._seconds(rank, launch), rank) for _ in range(ROUNDS) for rank in ranks]
            ranks = [min(times)[1]]
            _disk_cache.write(directory, key, names[ranks[0]], "algorithm")
        self._use(ranks[0] if ranks else None)
        self.needs_trial = self.is_doubtful = False

    def _seconds(self, rank: int, launch: Callable[[], object]) -> float:
        self._use(rank)
        launch()
        start = CudaEvent(self._context, timed=True)
        for _ in range(TIMED_CALLS):
            launch()
        return CudaEvent(self._context, timed=True).seconds_since(start)

    def point_to(self, addresses: list[int]) -> None:
        """Set the problem's `pointers`."""
        for attribute, address in zip(self._pointers, addresses, strict=True):
            self._word.value = address
            self._library.matmul_desc_set_attribute(
                self._operation, attribute, self._word_address, 8
            )

    def launch(self, a: int, b: int, c: int, d: int, alpha: int, beta: int, space: int) -> None:
        """Launch, with the context current. `alpha` and `beta` are addresses on the host."""
        a_layout, b_layout, c_layout, d_layout = self._layouts
        try:
            self._matmul(
                self._handle, self._operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout,
                d, d_layout, self._chosen, space, self.workspace_bytes, self._context.stream,
            )  # fmt: skip
        except self._library.cuBLASLtError as error:
            failure = library_error("cublasLt", "matmul", error)  # a fatal fault raises here
            raise RefusedError(str(failure)).of("cublasLt", "matmul", int(error.status)) from error


_handles: dict[Context, int] = {}
_gemms: Cache[tuple[Context, Problem], Gemm] = Cache(1024)


def gemm_for(context: Context, problem: Problem) -> Gemm:
    """The prepared product, cached by shapes, layouts and alignments."""
    found = _gemms.get((context, problem))
    if found is None:
        with context.current():
            if context not in _handles:
                _handles[context] = _bindings.load("cublasLt").create()
            found = _gemms.keep((context, problem), Gemm(context, _handles[context], problem))
    return found
