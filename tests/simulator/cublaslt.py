"""cuBLASLt's interface over NumPy, at the level of pointers and column-major layouts."""

import ctypes
import functools
import itertools

import numpy as np

from ndarray._base.dtypes import as_dtype, host_cast, widened
from ndarray._base.layout import array_at
from ndarray.cuda import _bindings

DTYPES = {0: "float32", 1: "float64", 2: "float16", 4: "complex64", 5: "complex128", 14: "bfloat16"}
DTYPES |= {28: "float8_e4m3fn", 29: "float8_e5m2"}
EXECUTION_FAILED = 13
SPLITS = 9  # of a long inner axis
OFFERED = 3  # algorithms for each problem


class CublasLt:
    location = "the simulator"

    class cuBLASLtError(Exception):
        status = property(lambda self: self.args[0])

    def __init__(self):
        self.descriptors = {}
        self.calls = []  # the rank of the algorithm, and the descriptor, of each product
        self.losing_nan = set()  # the ranks of the algorithms whose ReLU turns NaN into zero
        self.offers_algorithms = True
        self.refusing = set()  # the ranks of the algorithms that fail to launch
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
        settings, left, right, _, out = (self.descriptors[n] for n in (operation, a, b, c, d))
        offered = min(
            wanted, OFFERED * (self.offers_algorithms and _takes(settings, left, right, out))
        )
        ctypes.c_int32.from_address(count).value = offered
        alignments = [
            self.descriptors[preference][f"min_alignment_{name}_bytes"] for name in "abcd"
        ]
        inner = left["rows" if settings["transa"] else "columns"]
        splits = SPLITS if inner > 8000 and left["dtype"].itemsize <= 2 else 1
        for rank in range(offered):  # the algorithm relies on the alignments
            start = results + rank * self.matmul_heuristic_result_dtype.itemsize
            (ctypes.c_uint64 * 6).from_address(start)[:] = *alignments, rank, splits

    def matmul_algo_config_get_attribute(self, algorithm, attribute, address, size, written):
        splits = (ctypes.c_uint64 * 6).from_address(algorithm)[5]
        ctypes.c_int32.from_address(address).value = {"ID": 66, "SPLITK_NUM": splits}[
            attribute.name
        ]

    def matmul_algo_config_set_attribute(self, algorithm, attribute, address, size):
        if attribute.name == "SPLITK_NUM":
            splits = ctypes.c_int32.from_address(address).value
            (ctypes.c_uint64 * 6).from_address(algorithm)[5] = splits

    def matmul(self, handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algorithm, space, space_bytes, stream):  # fmt: skip
        settings, *layouts = (
            self.descriptors[n] for n in (operation, a_layout, b_layout, c_layout, d_layout)
        )
        *alignments, rank, splits = (ctypes.c_uint64 * 6).from_address(algorithm)
        if rank in self.refusing:
            raise self.cuBLASLtError(EXECUTION_FAILED)
        settings = settings | {"splits": splits}
        self.calls.append((rank, dict(settings)))
        matrices = map(_matrices, (a, b, c, d), layouts, alignments)
        scale = np.dtype(settings["scale"]).str
        scales = [array_at(at, (), (), scale).copy() for at in (alpha, beta)]
        work = functools.partial(self._multiply, rank, dict(settings), *matrices, *scales)
        (status,) = _bindings.loaded["driver"].enqueue(stream, work)
        if status:
            raise self.cuBLASLtError(EXECUTION_FAILED)

    def _multiply(self, rank, settings, left, right, addend, out, alpha, beta):
        tile, splits = 128 // left.itemsize, settings["splits"]
        left, right = (
            host_cast(x.mT if settings[name] else x, alpha.dtype)
            for x, name in ((left, "transa"), (right, "transb"))
        )
        covered = -(-(left.shape[2] // splits) // tile) * tile * splits  # the real library's fault
        left, right = left[..., :covered], right[:, :covered]
        assert len(left) == len(right) == len(out)
        assert out.shape[1:] == (left.shape[1], right.shape[2])
        with np.errstate(all="ignore"):
            for name in {"a_scale_pointer", "b_scale_pointer"} & settings.keys():
                alpha = alpha * array_at(settings[name], (), (), "<f4")
            total = left @ right if alpha else np.zeros(out.shape, alpha.dtype)
            total = total if alpha == 1 else alpha * total
            total = total + beta * host_cast(addend, alpha.dtype) if beta else total
            name = self.Epilogue(settings["epilogue"]).name.lower()
            relu = np.fmax if rank in self.losing_nan else np.maximum
            result = _epilogue(name, settings, (left, right, total), out.dtype, relu)
            out[...] = host_cast(result, out.dtype)


def _takes(settings, a, b, d):
    """Some of the real library's limits."""
    oldest = (8, 9) if a["dtype"].itemsize == 1 else (8, 0) if a["dtype"].name == "bfloat16" else ()
    if _bindings.loaded["driver"].card.compute_capability < oldest:
        return False
    if a["dtype"].itemsize == 1:
        is_aligned = not (a["ld"] % 16 or b["ld"] % 16 or d["ld"] % 8)
        return is_aligned and (settings["transa"], settings["transb"]) == (1, 0)
    is_plain = settings["epilogue"] == 1 or d["dtype"].kind != "c"
    return is_plain and a["dtype"] == b["dtype"] and d["dtype"] in (a["dtype"], widened(a["dtype"]))


def _epilogue(name, settings, matrices, dtype, relu):
    left, right, total = matrices
    _, rows, columns = total.shape

    def array(attribute, shape, strides, dtype=dtype):
        assert not settings[attribute] % 16, "misaligned for the algorithm"
        steps = tuple(dtype.itemsize * each for each in strides)
        return array_at(settings[attribute], shape, steps, f"|V{dtype.itemsize}").view(dtype)

    assert ("bias_pointer" in settings) == ("bias" in name or "bgrad" in name)
    if "bias" in name:
        total = total + host_cast(array("bias_pointer", (rows, 1), (1, 0)), total.dtype)
    if "epilogue_aux_pointer" in settings:
        stride, bits = settings["epilogue_aux_ld"], "relu" in name
        assert len(total) == 1 and stride >= rows and not stride % (128 if bits else 8)
        where = (
            ((-(-rows // 8), columns), (1, stride // 8), np.dtype("u1"))
            if bits
            else ((rows, columns), (1, stride))
        )
        aux = array("epilogue_aux_pointer", *where)
    if name.startswith("relu"):
        if "aux" in name:
            aux[...] = np.packbits(total[0] >= 0, 0, "little")
        total = relu(total, 0)
    elif name.startswith("gelu"):
        if "aux" in name:
            aux[...] = host_cast(total[0], dtype)
        total = _gelu(total)
    elif name.startswith("drelu"):
        total = np.where(np.unpackbits(aux, 0, rows, "little"), total, 0)
    elif name.startswith("dgelu"):
        total = total * _gelu(host_cast(aux, np.dtype(float)) + 1e-20j).imag * 1e20
    if "bgrad" in name:
        (sums,) = {"bgrada": left.sum(2), "bgradb": right.sum(1)}.get(name, total.sum(2))
        array("bias_pointer", sums.shape, (1,))[...] = host_cast(sums, dtype)
    return total


def _gelu(x):
    return x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))


def _matrices(pointer, layout, alignment):
    size = layout["dtype"].itemsize
    strides = layout["strided_batch_offset"] * size, size, layout["ld"] * size
    assert not (pointer | strides[0] | strides[2]) % alignment, "misaligned for the algorithm"
    assert strides[0] >= 0
    shape = layout["batch_count"], layout["rows"], layout["columns"]
    return array_at(pointer, shape, strides, f"|V{size}").view(layout["dtype"])
