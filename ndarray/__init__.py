"""NumPy code on the GPU: operations are recorded, and fused into kernels when a value is needed."""

# fmt: off
import importlib as _importlib
import typing as _typing

import numpy as _np
from numpy import (
    False_, True_, bool, bool_, byte, cdouble, complex128, complex64, complexfloating, csingle,
    double, e, errstate, euler_gamma, exceptions, float16, float32, float64, floating,
    generic, get_printoptions, geterr, half, index_exp, inexact, inf, int16, int32, int64, int8,
    int_, intc, integer, intp, long, longlong, nan, ndindex, newaxis, number, pi,
    printoptions, s_, set_printoptions, seterr, short, signedinteger, single, ubyte, uint, uint16,
    uint32, uint64, uint8, uintc, uintp, ulong, ulonglong, unsignedinteger, ushort,
)

from ndarray import _compiled  # first, since it decides in which form the others are imported
from ndarray import _moved, cuda as cuda, errors as errors, events as events
from ndarray._base import dtypes as _dtypes, counters as _counters
from ndarray._base.counters import stats as stats
from ndarray._base.public import publish as _publish
from ndarray._base.settings import config as config, configure as configure
from ndarray._core import host as _host, reports as _reports, flags as _flags
from ndarray._core.array import NDArray as NDArray
from ndarray._core.devices import (
    Device as Device, cuda_available as cuda_available, cuda_version as cuda_version,
    current_device as current_device, devices as devices, set_device as set_device,
)
from ndarray._core.execution import (
    eval as eval, explain as explain, fuse as fuse, profile as profile, synchronize as synchronize,
)
from ndarray._interop import (
    adapters as _adapters, array_api as _array_api, numpy_protocols as _numpy_protocols,
    cuda_array_interface as _cuda_array_interface,
)
from ndarray._interop.dlpack import from_dlpack
from ndarray._numpy import ufunc_methods as _folding
from ndarray._numpy.bessel import i0
from ndarray._numpy.conversion import (
    array, asanyarray, asarray, asarray_chkfinite, ascontiguousarray, asfortranarray, astype, copy,
    copyto, require,
)
from ndarray._numpy.creation.arrays import (
    arange, diag, diagflat, empty, empty_like, eye, full, full_like, identity, linspace, meshgrid,
    ones, ones_like, tri, tril, triu, vander, zeros, zeros_like,
)
from ndarray._numpy.creation.grids import c_, fromfunction, indices, ix_, mgrid, ogrid, r_
from ndarray._numpy.creation.ranges import (
    bartlett, blackman, geomspace, hamming, hanning, kaiser, logspace,
)
from ndarray._numpy.data_types import (
    can_cast, common_type, finfo, iinfo, iscomplexobj, isdtype, isrealobj, isscalar, issubdtype,
    min_scalar_type, promote_types, result_type,
)
from ndarray._numpy.elementwise import (
    allclose, angle, around, array_equal, clip, diff, imag, isclose, real, round, where,
)
from ndarray._numpy.indexing.advanced import flatiter
from ndarray._numpy.indexing.functions import (
    argwhere, choose, compress, extract, fill_diagonal, flatnonzero, nonzero, place, put,
    put_along_axis, putmask, take, take_along_axis,
)
from ndarray._numpy.indexing.index_arrays import (
    diag_indices, diag_indices_from, mask_indices, ravel_multi_index, tril_indices,
    tril_indices_from, triu_indices, triu_indices_from, unravel_index,
)
from ndarray._numpy.io import printing as _printing
from ndarray._numpy.io.files import (
    frombuffer, fromfile, fromiter, fromstring, genfromtxt, load, loadtxt, save, savetxt, savez,
    savez_compressed,
)
from ndarray._numpy.io.printing import (
    array2string, array_repr, array_str, base_repr, binary_repr, format_float_positional,
    format_float_scientific,
)
from ndarray._numpy.io.weights import (
    load_safetensors as load_safetensors, save_safetensors as save_safetensors,
)
from ndarray._numpy.joining import (
    array_split, column_stack, concat, concatenate, dstack, hstack, repeat, roll, split, stack,
    tile, unstack, vstack,
)
from ndarray._numpy.manipulation.bits import packbits, unpackbits
from ndarray._numpy.manipulation.blocks import block, dsplit, hsplit, vsplit
from ndarray._numpy.manipulation.functional import (
    apply_along_axis, apply_over_axes, piecewise, select,
)
from ndarray._numpy.manipulation.padding import pad
from ndarray._numpy.manipulation.resizing import append, delete, insert, resize, trim_zeros
from ndarray._numpy.math.calculus import ediff1d, gradient, trapezoid, unwrap
from ndarray._numpy.math.cumulative import cumprod, cumsum, cumulative_prod, cumulative_sum
from ndarray._numpy.math.custom_ufuncs import elementwise as elementwise
from ndarray._numpy.math.interpolation import interp, sinc
from ndarray._numpy.math.nan_reductions import (
    nanargmax, nanargmin, nancumprod, nancumsum, nanmax, nanmean, nanmin, nanprod, nanstd, nansum,
    nanvar,
)
from ndarray._numpy.math.reductions import (
    all, amax, amin, any, argmax, argmin, count_nonzero, max, mean, min, minmax as minmax, prod,
    ptp, std, sum, var,
)
from ndarray._numpy.math.value_checks import (
    fix, iscomplex, isneginf, isposinf, isreal, nan_to_num, real_if_close,
)
from ndarray._numpy.products.convolution import convolve, correlate
from ndarray._numpy.products.einsum import einsum, einsum_path
from ndarray._numpy.products.gemm.calls import MatmulPlan as MatmulPlan, gemm as gemm
from ndarray._numpy.products.matmul import (
    cross, dot, inner, kron, matmul, matvec, outer, tensordot, trace, vdot, vecdot, vecmat,
)
from ndarray._numpy.products.polynomials import (
    poly, polyadd, polyder, polydiv, polyfit, polyint, polymul, polysub, polyval, roots,
)
from ndarray._numpy.shapes import (
    array_equiv, atleast_1d, atleast_2d, atleast_3d, broadcast, broadcast_arrays, broadcast_shapes,
    broadcast_to, diagonal, expand_dims, flip, fliplr, flipud, isfortran, iterable,
    matrix_transpose, may_share_memory, moveaxis, ndim, permute_dims, ravel, reshape, rollaxis,
    rot90, shape, shares_memory, size, squeeze, swapaxes, transpose,
)
from ndarray._numpy.sorting import sets as _sets
from ndarray._numpy.sorting.sets import (
    intersect1d, isin, setdiff1d, setxor1d, sort_complex, union1d, unique, unique_all,
    unique_counts, unique_inverse, unique_values,
)
from ndarray._numpy.sorting.sort import (
    argpartition, argsort, lexsort, partition, searchsorted, sort, top_k as top_k,
)
from ndarray._numpy.statistics.bincount import bincount
from ndarray._numpy.statistics.covariance import average, corrcoef, cov
from ndarray._numpy.statistics.histograms import (
    digitize, histogram, histogram2d, histogram_bin_edges, histogramdd,
)
from ndarray._numpy.statistics.quantiles import (
    median, nanmedian, nanpercentile, nanquantile, percentile, quantile,
)
from ndarray._numpy.ufuncs import (
    abs, absolute, acos, acosh, add, arccos, arccosh, arcsin, arcsinh, arctan, arctan2, arctanh,
    asin, asinh, atan, atan2, atanh, bitwise_and, bitwise_count, bitwise_invert, bitwise_left_shift,
    bitwise_not, bitwise_or, bitwise_right_shift, bitwise_xor, cbrt, ceil, conj, conjugate,
    copysign, cos, cosh, deg2rad, degrees, divide, divmod, equal, exp, exp2, expm1, fabs,
    float_power, floor, floor_divide, fmax, fmin, fmod, frexp, gcd, greater, greater_equal,
    heaviside, hypot, invert, isfinite, isinf, isnan, lcm, ldexp, left_shift, less, less_equal, log,
    log10, log1p, log2, logaddexp, logaddexp2, logical_and, logical_not, logical_or, logical_xor,
    maximum, minimum, mod, modf, multiply, negative, nextafter, not_equal, positive, pow, power,
    rad2deg, radians, reciprocal, remainder, right_shift, rint, sign, signbit, sin, sinh, spacing,
    sqrt, square, subtract, tan, tanh, true_divide, trunc, ufunc,
)
from ndarray.cuda import _jit
from ndarray.cuda._custom import (
    compile_kernel_only as compile_kernel_only, compile_kernel as compile_kernel,
)
from ndarray.cuda._jit import clear_jit_cache as clear_jit_cache, jit_cache_stats as jit_cache_stats

if _typing.TYPE_CHECKING:
    from numpy import dtype
    from ndarray import (
        distributed as distributed, scipy as scipy, sparse as sparse,
        fft as fft, lib as lib, linalg as linalg, nn as nn, optim as optim, random as random,
        special as special,
    )

__version__ = "0.2.0"
__array_api_version__ = _array_api.VERSIONS[-1]
__array_namespace_info__ = _array_api.NamespaceInfo
ndarray = NDArray
_SUBMODULES = "distributed fft lib linalg nn optim random scipy sparse special".split()

# Only the names of NumPy and of the array API standard, so that a star import spares `eval`.
# Those that the oldest NumPy lacks are added below, where the installed one has them.
__all__ = [
    "False_", "True_", "abs", "absolute", "acos", "acosh", "add", "all", "allclose", "amax", "amin",
    "angle", "any", "append", "apply_along_axis", "apply_over_axes", "arange", "arccos", "arccosh",
    "arcsin", "arcsinh", "arctan", "arctan2", "arctanh", "argmax", "argmin", "argpartition",
    "argsort", "argwhere", "around", "array", "array2string", "array_equal", "array_equiv",
    "array_repr", "array_split", "array_str", "asanyarray", "asarray", "asarray_chkfinite",
    "ascontiguousarray", "asfortranarray", "asin", "asinh", "astype", "atan", "atan2", "atanh",
    "atleast_1d", "atleast_2d", "atleast_3d", "average", "bartlett", "base_repr", "binary_repr",
    "bincount", "bitwise_and", "bitwise_count", "bitwise_invert", "bitwise_left_shift",
    "bitwise_not", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "blackman", "block", "bool",
    "bool_", "broadcast", "broadcast_arrays", "broadcast_shapes", "broadcast_to", "byte", "c_",
    "can_cast", "cbrt", "cdouble", "ceil", "choose", "clip", "column_stack", "common_type",
    "complex128", "complex64", "complexfloating", "compress", "concat", "concatenate", "conj",
    "conjugate", "convolve", "copy", "copysign", "copyto", "corrcoef", "correlate", "cos", "cosh",
    "count_nonzero", "cov", "cross", "csingle", "cumprod", "cumsum", "cumulative_prod",
    "cumulative_sum", "deg2rad", "degrees", "delete", "diag", "diag_indices", "diag_indices_from",
    "diagflat", "diagonal", "diff", "digitize", "divide", "divmod", "dot", "double", "dsplit",
    "dstack", "dtype", "e", "ediff1d", "einsum", "einsum_path", "empty", "empty_like", "equal",
    "errstate", "euler_gamma", "exceptions", "exp", "exp2", "expand_dims", "expm1", "extract",
    "eye", "fabs", "fill_diagonal", "finfo", "fix", "flatiter", "flatnonzero", "flip", "fliplr",
    "flipud", "float16", "float32", "float64", "float_power", "floating", "floor", "floor_divide",
    "fmax", "fmin", "fmod", "format_float_positional", "format_float_scientific", "frexp",
    "from_dlpack", "frombuffer", "fromfile", "fromfunction", "fromiter", "fromstring", "full",
    "full_like", "gcd", "generic", "genfromtxt", "geomspace", "get_printoptions", "geterr",
    "gradient", "greater", "greater_equal", "half", "hamming", "hanning", "heaviside", "histogram",
    "histogram2d", "histogram_bin_edges", "histogramdd", "hsplit", "hstack", "hypot", "i0",
    "identity", "iinfo", "imag", "index_exp", "indices", "inexact", "inf", "inner", "insert",
    "int16", "int32", "int64", "int8", "int_", "intc", "integer", "interp", "intersect1d", "intp",
    "invert", "isclose", "iscomplex", "iscomplexobj", "isdtype", "isfinite", "isfortran", "isin",
    "isinf", "isnan", "isneginf", "isposinf", "isreal", "isrealobj", "isscalar", "issubdtype",
    "iterable", "ix_", "kaiser", "kron", "lcm", "ldexp", "left_shift", "less", "less_equal",
    "lexsort", "linspace", "load", "loadtxt", "log", "log10", "log1p", "log2", "logaddexp",
    "logaddexp2", "logical_and", "logical_not", "logical_or", "logical_xor", "logspace", "long",
    "longlong", "mask_indices", "matmul", "matrix_transpose", "matvec", "max", "maximum",
    "may_share_memory", "mean", "median", "meshgrid", "mgrid", "min", "min_scalar_type", "minimum",
    "mod", "modf", "moveaxis", "multiply", "nan", "nan_to_num", "nanargmax", "nanargmin",
    "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin", "nanpercentile",
    "nanprod", "nanquantile", "nanstd", "nansum", "nanvar", "ndarray", "ndim", "ndindex",
    "negative", "newaxis", "nextafter", "nonzero", "not_equal", "number", "ogrid", "ones",
    "ones_like", "outer", "packbits", "pad", "partition", "percentile", "permute_dims", "pi",
    "piecewise", "place", "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul",
    "polysub", "polyval", "positive", "pow", "power", "printoptions", "prod", "promote_types",
    "ptp", "put", "put_along_axis", "putmask", "quantile", "r_", "rad2deg", "radians", "ravel",
    "ravel_multi_index", "real", "real_if_close", "reciprocal", "remainder", "repeat", "require",
    "reshape", "resize", "result_type", "right_shift", "rint", "roll", "rollaxis", "roots", "rot90",
    "round", "s_", "save", "savetxt", "savez", "savez_compressed", "searchsorted", "select",
    "set_printoptions", "setdiff1d", "seterr", "setxor1d", "shape", "shares_memory", "short",
    "sign", "signbit", "signedinteger", "sin", "sinc", "single", "sinh", "size", "sort",
    "sort_complex", "spacing", "split", "sqrt", "square", "squeeze", "stack", "std", "subtract",
    "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile", "trace",
    "transpose", "trapezoid", "tri", "tril", "tril_indices", "tril_indices_from", "trim_zeros",
    "triu", "triu_indices", "triu_indices_from", "true_divide", "trunc", "ubyte", "ufunc", "uint",
    "uint16", "uint32", "uint64", "uint8", "uintc", "uintp", "ulong", "ulonglong", "union1d",
    "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values", "unpackbits",
    "unravel_index", "unsignedinteger", "unstack", "unwrap", "ushort", "vander", "var", "vdot",
    "vecdot", "vecmat", "vsplit", "vstack", "where", "zeros", "zeros_like",
]
# fmt: on
__all__ += [name for name in _np.__all__ if name not in __all__ and not name.startswith("_")]
_INTERACTIVE = "install", "load_ipython_extension"
_GRADIENTS = "checkpoint", "custom_vjp", "grad", "stop_gradient", "value_and_grad", "vjp"
if _typing.TYPE_CHECKING:
    from ndarray._autodiff import (
        checkpoint as checkpoint,
        custom_vjp as custom_vjp,
        grad as grad,
        stop_gradient as stop_gradient,
        value_and_grad as value_and_grad,
        vjp as vjp,
    )
    from ndarray._runner.interactive import install as install


def __getattr__(name: str) -> _typing.Any:
    """What is slow to import, and the rest of NumPy, whose functions run on the host."""
    if name in _SUBMODULES:
        return _importlib.import_module(f"ndarray.{name}")
    if name in _INTERACTIVE:
        return getattr(_importlib.import_module("ndarray._runner.interactive"), name)
    if name in _GRADIENTS:
        return getattr(_importlib.import_module("ndarray._autodiff"), name)
    if name in _moved.OF_THE_RUNNER:
        return _moved.of_the_runner(name)
    if name == "dtype":
        _dtypes.extended_type("bfloat16")  # NumPy knows the extended types by name once they load
        return globals().setdefault(name, _np.dtype)
    if name in _dtypes.EXTENDED:
        return _dtypes.extended_type(name)
    return _host.borrowed(_np, name)


def __dir__() -> list[str]:
    return sorted(
        {*globals(), *__all__, *_SUBMODULES, *_INTERACTIVE, *_GRADIENTS, *_dtypes.EXTENDED}
    )


_publish(
    globals(),
    *(_counters.Stats, _jit.CacheStats, _array_api.NamespaceInfo, _flags.Flags, type(config)),
    *(_reports.Explanation, _reports.PlannedKernel, _reports.Profile, _reports.TimedKernel),
    *(_sets.UniqueAllResult, _sets.UniqueCountsResult, _sets.UniqueInverseResult),
    *(_host.Iterator, _host.Vectorize, type(mgrid), type(r_), type(modf)),
)
_adapters.install()
