"""The special functions that are ufuncs: kernels of ours, or on `cpu` SciPy's own."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from ndarray._base import dtypes
from ndarray._base.dtypes import COMPLEX64, COMPLEX128, FLOAT32, FLOAT64, DType, Kind
from ndarray._core.array import NDArray
from ndarray._core.host import on_host
from ndarray._ir.operations import Operation
from ndarray._ir.typing_rules import Typed
from ndarray._numpy.ufuncs import Ufunc
from ndarray.errors import DTypeError, UnsupportedError

_COMPLEX = {"expm1", "log1p", "xlog1py", "xlogy"}
_COMPLEX_ONLY_IN_SCIPY = {
    "erf",
    "erfc",
    "erfcx",
    "exp1",
    "gamma",
    "log_ndtr",
    "ndtr",
    "psi",
    "rgamma",
}


def _with_scipy(name: str, *inputs: np.ndarray, **options: Any) -> Any:
    try:
        import scipy.special
    except ImportError:
        raise ModuleNotFoundError(
            f"special.{name} needs SciPy on the cpu device; install it with `pip install scipy`",
            name="scipy",
        ) from None
    return getattr(scipy.special, name)(*inputs, **options)


def _loop(name: str, kinds: Sequence[Kind], wanted: DType | None, casting: str) -> list[DType]:
    """As in SciPy, the first of its dtypes that holds every operand, Python's scalars aside."""
    arrays = [kind for kind in kinds if isinstance(kind, np.dtype)]
    is_complex = any(np.dtype(kind).kind == "c" for kind in (*kinds, wanted))
    if is_complex and name not in _COMPLEX:
        error = UnsupportedError if name in _COMPLEX_ONLY_IN_SCIPY else DTypeError
        raise error(f"special.{name} takes only real numbers")
    single, double = (COMPLEX64, COMPLEX128) if is_complex else (FLOAT32, FLOAT64)
    if wanted is None:
        wanted = single if all(np.can_cast(dtype, single) for dtype in arrays) else double
    elif wanted not in (single, double):
        raise DTypeError(f"special.{name} computes these in {single} or {double}, not {wanted}")
    for dtype in arrays:
        dtypes.require_cast(dtype, wanted, casting, f"an operand of {name}")
    return [wanted] * (len(kinds) + 1)


class Special(Ufunc):
    """A ufunc that takes what SciPy's of the same name takes."""

    def __init__(self, name: str, nin: int, cost: int, summary: str) -> None:
        host, rule = (functools.partial(function, name) for function in (_with_scipy, _loop))
        super().__init__(
            Operation(name, Typed(host, nin, rule), cost, header="elementwise/special")
        )
        self.__doc__ = summary

    def __call__(self, *args: Any, **options: Any) -> NDArray:
        """Takes the operands and `out`; by keyword, `where`, `dtype`, `casting` and `order`."""
        try:
            return super().__call__(*args, **options)
        except UnsupportedError:
            label = f"special.{self.__name__} with complex numbers"
        return on_host(functools.partial(_with_scipy, self.__name__), label, args, options)


beta = Special("beta", 2, 150, "The beta function.")
betainc = Special("betainc", 3, 300, "The regularised incomplete beta function of (a, b, x).")
betaincc = Special("betaincc", 3, 300, "`1 - betainc(a, b, x)`.")
betaln = Special("betaln", 2, 100, "The logarithm of the beta function's magnitude.")
boxcox = Special("boxcox", 2, 48, "`(x**lmbda - 1) / lmbda`, and `log(x)` where lmbda is 0.")
chdtr = Special("chdtr", 2, 300, "The chi-squared distribution function of (df, x).")
chdtrc = Special("chdtrc", 2, 300, "`1 - chdtr(df, x)`.")
ellipe = Special("ellipe", 1, 200, "The complete elliptic integral of the second kind.")
ellipk = Special("ellipk", 1, 200, "The complete elliptic integral of the first kind.")
entr = Special("entr", 1, 24, "`-x * log(x)`, and 0 at 0.")
erf = Special("erf", 1, 24, "The error function.")
erfc = Special("erfc", 1, 24, "`1 - erf(x)`.")
erfcinv = Special("erfcinv", 1, 24, "The inverse of `erfc`.")
erfcx = Special("erfcx", 1, 24, "`exp(x**2) * erfc(x)`.")
erfinv = Special("erfinv", 1, 24, "The inverse of `erf`.")
exp1 = Special("exp1", 1, 300, "The exponential integral E1.")
expit = Special("expit", 1, 12, "`1 / (1 + exp(-x))`.")
expm1 = Special("expm1", 1, 24, "`exp(x) - 1`.")
exprel = Special("exprel", 1, 32, "`(exp(x) - 1) / x`, and 1 at 0.")
fdtr = Special("fdtr", 3, 300, "The F distribution function of (dfn, dfd, x).")
fdtrc = Special("fdtrc", 3, 300, "`1 - fdtr(dfn, dfd, x)`.")
gamma = Special("gamma", 1, 48, "The gamma function.")
gammainc = Special("gammainc", 2, 300, "The regularised lower incomplete gamma of (a, x).")
gammaincc = Special("gammaincc", 2, 300, "`1 - gammainc(a, x)`.")
gammaln = Special("gammaln", 1, 48, "The logarithm of the gamma function's magnitude.")
gammasgn = Special("gammasgn", 1, 8, "The sign of the gamma function.")
huber = Special("huber", 2, 8, "Huber's loss of (delta, r).")
i0 = Special("i0", 1, 48, "The modified Bessel function of order 0.")
i0e = Special("i0e", 1, 100, "`exp(-abs(x)) * i0(x)`.")
i1 = Special("i1", 1, 48, "The modified Bessel function of order 1.")
i1e = Special("i1e", 1, 100, "`exp(-abs(x)) * i1(x)`.")
inv_boxcox = Special("inv_boxcox", 2, 48, "The inverse of `boxcox`.")
j0 = Special("j0", 1, 100, "The Bessel function of the first kind and order 0.")
j1 = Special("j1", 1, 100, "The Bessel function of the first kind and order 1.")
k0 = Special("k0", 1, 300, "The modified Bessel function of the second kind and order 0.")
k0e = Special("k0e", 1, 300, "`exp(x) * k0(x)`.")
k1 = Special("k1", 1, 300, "The modified Bessel function of the second kind and order 1.")
k1e = Special("k1e", 1, 300, "`exp(x) * k1(x)`.")
kl_div = Special("kl_div", 2, 48, "`x * log(x / y) - x + y`.")
log1p = Special("log1p", 1, 24, "`log(1 + x)`.")
log_expit = Special("log_expit", 1, 24, "`log(expit(x))`.")
log_ndtr = Special("log_ndtr", 1, 48, "`log(ndtr(x))`.")
logit = Special("logit", 1, 48, "`log(p / (1 - p))`.")
ndtr = Special("ndtr", 1, 24, "The standard normal distribution function.")
ndtri = Special("ndtri", 1, 24, "The inverse of `ndtr`.")
psi = digamma = Special("psi", 1, 100, "The derivative of `gammaln`.")
rel_entr = Special("rel_entr", 2, 48, "`x * log(x / y)`, and 0 where x is 0.")
rgamma = Special("rgamma", 1, 56, "`1 / gamma(x)`.")
stdtr = Special("stdtr", 2, 300, "Student's t distribution function of (df, t).")
xlog1py = Special("xlog1py", 2, 24, "`x * log1p(y)`, and 0 where x is 0.")
xlogy = Special("xlogy", 2, 24, "`x * log(y)`, and 0 where x is 0.")
y0 = Special("y0", 1, 100, "The Bessel function of the second kind and order 0.")
y1 = Special("y1", 1, 100, "The Bessel function of the second kind and order 1.")
