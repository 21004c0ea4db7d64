"""cuBLASLt's interface over NumPy, at the level of pointers and column-major layouts."""

import ctypes
import functools
import itertools

import numpy as np

from ndarray._core.dtypes import as_dtype, host_cast, widened
from ndarray._core.layout import array_at

DTYPES = {0: "float32", 1: "float64", 2: "float16", 4: "complex64", 5: "complex128", 14: "bfloat16"}


class CublasLt:
    location = "the simulator"

    def __init__(self):
        self.descriptors = {}
        self.calls = []  # the descriptor and the three layouts of each product
        self.offers_algorithms = True
        self._numbers = itertools.count(1)
        for kind in ("matmul_desc", "matrix_layout", "matmul_preference"):
            setattr(self, f"{kind}_set_attribute", self._set_attribute)
            setattr(self, f"{kind}_destroy", self.descriptors.pop)

    @functools.cached_property
    def _real(self):
        from nvmath.bindings import cublasLt

        return cublasLt

    def __getattr__(self, name):
        """Enumerations and dtypes come from the real bindings, which need no library for them."""
        if name[0].isupper() or name.endswith(("_dtype", "Error")):
            return getattr(self._real, name)
        raise AttributeError(name)

    def _new(self, **fields):
        number = next(self._numbers)
        self.descriptors[number] = fields
        return number

    def _set_attribute(self, descriptor, attribute, address, size):
        value = int.from_bytes(ctypes.string_at(address, size), "little", signed=True)
        self.descriptors[descriptor][attribute.name.lower()] = value

    def get_version(self):
        return 0

    def create(self):
        return self._new()

    def matmul_desc_create(self, compute_type, scale_type):
        return self._new(compute_type=compute_type, scale=DTYPES[scale_type], transa=0, transb=0)

    def matrix_layout_create(self, data_type, rows, columns, ld):
        assert ld >= rows > 0 < columns, (rows, columns, ld)
        dtype = as_dtype(DTYPES[data_type])
        return self._new(
            dtype=dtype, rows=rows, columns=columns, ld=ld, batch_count=1, strided_batch_offset=0
        )

    def matmul_preference_create(self):
        return self._new(**{f"min_alignment_{name}_bytes": 256 for name in "abcd"})

    def matmul_algo_get_heuristic(
        self, handle, operation, a, b, c, d, preference, wanted, results, count
    ):
        ctypes.c_int32.from_address(count).value = int(self.offers_algorithms)
        alignments = [self.descriptors[preference][f"min_alignment_{name}_bytes"] for name in "abd"]
        (ctypes.c_uint64 * 3).from_address(results)[:] = alignments  # the algorithm relies on them

    def matmul(
        self,
        handle,
        operation,
        alpha,
        a,
        a_layout,
        b,
        b_layout,
        beta,
        c,
        c_layout,
        d,
        d_layout,
        algorithm,
        *rest,
    ):
        settings, *layouts = (
            self.descriptors[n] for n in (operation, a_layout, b_layout, d_layout)
        )
        self.calls.append((settings, *layouts))
        alignments = (ctypes.c_uint64 * 3).from_address(algorithm)
        left, right, out = map(_matrices, (a, b, d), layouts, alignments)
        alpha, beta = (
            array_at(at, (), (), np.dtype(settings["scale"]).str) for at in (alpha, beta)
        )
        assert beta == 0, "the simulator does not add C"
        left, right = (
            host_cast(x.mT if settings[name] else x, widened(x.dtype))
            for x, name in ((left, "transa"), (right, "transb"))
        )
        assert len(left) == len(right) == len(out)
        assert out.shape[1:] == (left.shape[1], right.shape[2])
        with np.errstate(all="ignore"):
            product = left @ right
            out[...] = host_cast(product if alpha == 1 else alpha * product, out.dtype)


def _matrices(pointer, layout, alignment):
    size = layout["dtype"].itemsize
    strides = layout["strided_batch_offset"] * size, size, layout["ld"] * size
    assert not (pointer | strides[0] | strides[2]) % alignment, "misaligned for the algorithm"
    assert strides[0] >= 0
    shape = layout["batch_count"], layout["rows"], layout["columns"]
    return array_at(pointer, shape, strides, f"|V{size}").view(layout["dtype"])
